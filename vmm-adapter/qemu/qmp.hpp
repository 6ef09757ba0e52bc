#pragma once

#include <map>

#include "base/json.hpp"
#include "vmm-adapter/unix_socket.hpp"

namespace airlock {

/// A client of QEMU's control protocol.
class Qmp {
 public:
  explicit Qmp(UnixSocket socket) : socket_(std::move(socket)), changed_(socket_.get_executor()) {}

  /// Reads replies and events until the connection ends. It must run for the rest to work.
  Task<void> read_messages();

  /// Throws QEMU's error, or `link_lost` if the connection ends first.
  /// A `descriptor` travels with the command.
  Task<Json> execute(std::string command, Json arguments = Json::object(), int descriptor = -1);

  /// Counts the events so far. They serve only as hints to query the state again.
  [[nodiscard]] std::uint64_t events_seen() const { return events_seen_; }
  /// Returns once there has been another event, or the connection has ended.
  Task<void> event_after(std::uint64_t seen);

  void close();
  [[nodiscard]] bool is_open() const { return socket_.is_open(); }

 private:
  void send(const std::string& line, int descriptor);

  UnixSocket socket_;
  Condition changed_;
  std::uint64_t last_id_ = 0;
  std::uint64_t events_seen_ = 0;
  std::map<std::uint64_t, Json> replies_;
};

}  // namespace airlock
