#pragma once

#include "base/files.hpp"
#include "network/stream/tcp_stream.hpp"

namespace airlock::net {

/// Moves bytes from one stream to another. Between plain sockets they stay in the kernel.
class Pump {
 public:
  static constexpr std::uint64_t until_the_end = UINT64_MAX;

  Pump(Stream& from, Stream& to, std::uint64_t count = until_the_end)
      : from_(from), to_(to), left_(count) {}

  /// Returns whether anything has moved. The caller flushes `to`. Throws if `from` ends before
  /// `count` bytes.
  bool advance();
  [[nodiscard]] bool is_done() const;

 private:
  struct Pipe {
    Descriptor out;
    Descriptor in;
  };

  static std::vector<Pipe>& idle_pipes();
  bool splice_piece();
  void count_off(std::size_t bytes);

  Stream& from_;
  Stream& to_;
  std::uint64_t left_;
  std::optional<Pipe> pipe_;  ///< Only while it holds bytes, so an idle connection has none.
  std::size_t piped_bytes_ = 0;
};

/// Pumps both ways, and passes each half-close on, until both directions have ended.
Task<void> relay(Wakeup& wakeup, Stream& one, Stream& other);

/// Sends all that has been written, and then the end of the stream.
Task<void> finish_sending(Wakeup& wakeup, Stream& stream);

/// Ends both streams, and drops what the guest still sends until it closes. To close before that
/// would reset the connection, and the guest could lose the end of its answer.
Task<void> wind_up(Wakeup& wakeup, Stream& guest, Stream& server);

/// Sends what has been written, and takes the next `count` bytes. Throws if they do not come.
Task<std::string> read_exactly(Wakeup& wakeup, Stream& stream, std::size_t count);

}  // namespace airlock::net
