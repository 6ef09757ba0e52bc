#pragma once

#include <vector>

#include "base/files.hpp"
#include "base/time.hpp"
#include "events/output.hpp"

namespace airlock {

/// Reads one command's output from any offset, while it is written or after. It holds no file
/// between calls. One thread at a time may use it; calls wait for the disk.
class OutputReader {
 public:
  OutputReader(Path folder, std::uint64_t offset) : folder_(std::move(folder)), offset_(offset) {}

  /// Moves on by at least a byte, and returns at most a few hundred KiB. `durable_length` is one
  /// that the writer has had, and must be above offset(). Throws if the stored output is damaged.
  OutputPage read(std::uint64_t durable_length);

  [[nodiscard]] std::uint64_t offset() const { return offset_; }

 private:
  /// A boundary between records, at or before `offset_`.
  struct Place {
    std::uint64_t segment = 0;
    std::uint64_t file_position = 0;
    std::uint64_t offset = 0;
    std::uint64_t chunks_before = 0;
  };

  void seek(OutputPage& page);
  void read_block(const File& file, std::uint64_t durable_length, OutputPage& page);
  [[noreturn]] void throw_damaged() const;

  Path folder_;
  std::uint64_t offset_;
  std::optional<Place> place_;
};

}  // namespace airlock
