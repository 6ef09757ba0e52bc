#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "network/stream/bandwidth.hpp"
#include "network/stream/stream.hpp"

namespace airlock::net {

using TcpSocket = asio::ip::tcp::socket;

/// Where the bytes in one direction are counted and limited.
struct Toll {
  std::atomic<std::uint64_t>* total = nullptr;
  Bandwidth* bandwidth = nullptr;
};

/// Dropping it resets the connection, so that the peer does not take that for a normal end, unless
/// finish() has been called.
class TcpStream final : public Stream {
 public:
  TcpStream(TcpSocket socket, Wakeup& wakeup, Toll on_reads = {}, Toll on_writes = {});
  ~TcpStream() override;

  [[nodiscard]] bool may_receive() const override { return reads_.is_ready; }
  void write(std::string_view bytes) override;
  bool flush() override;
  [[nodiscard]] std::size_t unsent_bytes() const override { return output_.size(); }
  void finish() override;
  [[nodiscard]] TcpStream& socket() override { return *this; }

  /// Both move bytes inside the kernel, and return how many. The buffer on that side must be empty.
  std::size_t splice_into(int pipe, std::size_t count);
  std::size_t splice_from(int pipe, std::size_t count);

  /// Whether the peer takes no more bytes.
  [[nodiscard]] bool is_broken() const { return write_error_ != 0; }
  [[nodiscard]] bool is_half_closed() const { return has_ended_ || is_finishing_; }
  [[nodiscard]] SteadyClock::time_point last_active() const { return last_active_; }

 private:
  struct Direction {
    TcpSocket::wait_type kind;
    Toll toll;
    bool is_ready = true;
    SteadyClock::time_point turn;
  };

  std::size_t receive(std::span<char> room) override;
  template <class Call>
  std::size_t read_with(std::size_t count, Call call);
  template <class Call>
  std::size_t write_with(std::size_t count, Call call);
  /// How much of `count` may be moved now.
  std::size_t allowance(Direction& direction, std::size_t count);
  void pay(Direction& direction, std::size_t count);
  void wait_for(Direction& direction);
  void watch_for_reset();

  TcpSocket socket_;
  Wakeup& wakeup_;
  Direction reads_;
  Direction writes_;
  ByteQueue output_;
  int write_error_ = 0;
  bool is_finishing_ = false;
  bool has_finished_ = false;
  SteadyClock::time_point last_active_ = SteadyClock::now();
  std::shared_ptr<Done> alive_ = std::make_shared<Done>();
};

}  // namespace airlock::net
