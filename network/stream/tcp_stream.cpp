#include "network/stream/tcp_stream.hpp"

#include <fcntl.h>
#include <netinet/tcp.h>

#include "base/files.hpp"

namespace airlock::net {

TcpStream::TcpStream(TcpSocket socket, Wakeup& wakeup, Toll on_reads, Toll on_writes)
    : socket_(std::move(socket)),
      wakeup_(wakeup),
      reads_{TcpSocket::wait_read, on_reads},
      writes_{TcpSocket::wait_write, on_writes} {
  socket_.non_blocking(true);
  socket_.set_option(asio::ip::tcp::no_delay(true));
  socket_.set_option(asio::socket_base::keep_alive(true));
  socket_.set_option(asio::socket_base::out_of_band_inline(true));
  for (Direction* direction : {&reads_, &writes_}) pay(*direction, 0);
}

TcpStream::~TcpStream() {
  const linger reset{.l_onoff = 1, .l_linger = 0};
  if (!has_finished_)
    setsockopt(socket_.native_handle(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
}

std::size_t TcpStream::allowance(Direction& direction, std::size_t count) {
  if (!direction.is_ready) return 0;
  last_active_ = SteadyClock::now();
  if (direction.toll.bandwidth == nullptr) return count;
  if (last_active_ >= direction.turn) return direction.toll.bandwidth->piece_of(count);
  wakeup_.notify_at(direction.turn);
  return 0;
}

void TcpStream::pay(Direction& direction, std::size_t count) {
  if (direction.toll.total != nullptr) *direction.toll.total += count;
  if (direction.toll.bandwidth == nullptr) return;
  direction.toll.bandwidth->charge(count);
  direction.turn = direction.toll.bandwidth->next_turn();
}

void TcpStream::wait_for(Direction& direction) {
  direction.is_ready = false;
  socket_.async_wait(direction.kind,
                     [this, &direction, alive = std::weak_ptr(alive_)](auto /*error*/) {
                       if (alive.expired()) return;
                       direction.is_ready = true;
                       wakeup_.notify();
                     });
}

// A peer that has closed for good looks like one that only sends no more, until a probe reaches
// it. Linux forgets a closed socket after a minute, and then answers with a reset.
void TcpStream::watch_for_reset() {
  constexpr int probe_seconds = 70;
  constexpr int probes_max = 100;
  for (const auto [name, value] : {std::pair{TCP_KEEPIDLE, probe_seconds},
                                   {TCP_KEEPINTVL, probe_seconds},
                                   {TCP_KEEPCNT, probes_max}}) {
    setsockopt(socket_.native_handle(), SOL_TCP, name, &value, sizeof value);
  }
  socket_.async_wait(TcpSocket::wait_error, [this, alive = std::weak_ptr(alive_)](auto /*error*/) {
    if (alive.expired() || is_broken()) return;
    socklen_t size = sizeof write_error_;
    getsockopt(socket_.native_handle(), SOL_SOCKET, SO_ERROR, &write_error_, &size);
    wakeup_.notify();
  });
}

template <class Call>
std::size_t TcpStream::read_with(std::size_t count, Call call) {
  count = has_ended_ ? 0 : allowance(reads_, count);
  if (count == 0) return 0;
  const ssize_t moved = call(count);
  if (moved > 0) return pay(reads_, moved), moved;
  if (moved < 0 && errno == EAGAIN) return wait_for(reads_), 0;
  // A write may have taken the news of a reset. EPIPE says that a normal end came before it.
  if (moved == 0) errno = write_error_ == EPIPE ? 0 : write_error_;
  if (errno != 0) throw_system_failure("read from a connection");
  has_ended_ = true;
  if (!has_finished_) watch_for_reset();
  return 0;
}

template <class Call>
std::size_t TcpStream::write_with(std::size_t count, Call call) {
  count = is_broken() ? 0 : allowance(writes_, count);
  if (count == 0) return 0;
  const ssize_t moved = call(count);
  if (moved >= 0) return pay(writes_, moved), moved;
  if (errno == EAGAIN) return wait_for(writes_), 0;
  write_error_ = errno;
  return 0;
}

std::size_t TcpStream::receive(std::span<char> room) {
  const std::size_t count = read_with(room.size(), [&](std::size_t most) {
    return recv(socket_.native_handle(), room.data(), most, 0);
  });
  // Most likely there is no more. If there is, the wait ends at once.
  if (count > 0 && count < room.size()) wait_for(reads_);
  return count;
}

std::size_t TcpStream::splice_into(int pipe, std::size_t count) {
  const int socket = socket_.native_handle();
  return read_with(count, [&](std::size_t most) {
    const ssize_t moved =
        ::splice(socket, nullptr, pipe, nullptr, most, SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
    if (moved > 0 || (moved < 0 && errno != EAGAIN) || sockatmark(socket) != 1) return moved;
    // splice() cannot get past an urgent byte, such as Telnet sends.
    char urgent = 0;
    const ssize_t taken = recv(socket, &urgent, 1, 0);
    return taken == 1 ? ::write(pipe, &urgent, 1) : taken;
  });
}

std::size_t TcpStream::splice_from(int pipe, std::size_t count) {
  return write_with(count, [&](std::size_t most) {
    return ::splice(pipe, nullptr, socket_.native_handle(), nullptr, most,
                    SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
  });
}

void TcpStream::write(std::string_view bytes) {
  // TLS writes a large piece as many records, and the queue should not grow for each.
  if (bytes.size() >= piece_bytes / 8) output_.reserve(piece_bytes + piece_bytes / 4);
  output_.append(bytes);
}

bool TcpStream::flush() {
  const std::size_t before = output_.size();
  if (before > 0) {
    output_.consume(write_with(before, [&](std::size_t most) {
      return send(socket_.native_handle(), output_.view().data(), most, MSG_NOSIGNAL);
    }));
    if (is_broken()) output_.consume(output_.size());
    output_.release_if_empty();
  }
  if (is_finishing_ && output_.empty() && !std::exchange(has_finished_, true))
    shutdown(socket_.native_handle(), SHUT_WR);
  return output_.size() != before;
}

void TcpStream::finish() {
  is_finishing_ = true;
  if (output_.empty()) flush();
}

}  // namespace airlock::net
