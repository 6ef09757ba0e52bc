#pragma once

#include <boost/asio/posix/stream_descriptor.hpp>

#include "base/clock.hpp"
#include "base/files.hpp"

namespace airlock {

/// Keeps the last of what a guest's console and Firecracker's logger write to a FIFO.
///
/// Firecracker drops what does not fit into the FIFO. So a flood fills no disk, and the pace at
/// which this reads bounds what it costs the server.
class ConsoleTail {
 public:
  ConsoleTail(const Runtime& runtime, Descriptor fifo);
  ConsoleTail(const ConsoleTail&) = delete;
  ConsoleTail& operator=(const ConsoleTail&) = delete;
  ~ConsoleTail();

  [[nodiscard]] std::string text();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Opens the FIFO for reading and writing, so that neither end ever misses the other.
/// It makes the FIFO if need be, and may wait for the disk.
Descriptor open_console(const Path& path);

}  // namespace airlock
