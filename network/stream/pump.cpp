#include "network/stream/pump.hpp"

#include <fcntl.h>

namespace airlock::net {
namespace {

constexpr int pipe_bytes = 512 * 1024;
constexpr std::size_t idle_pipes_max = 4;
constexpr std::chrono::seconds answer_time_max{30};

bool is_plain(Stream& stream) { return &stream == &stream.socket(); }

}  // namespace

std::vector<Pump::Pipe>& Pump::idle_pipes() {
  thread_local std::vector<Pipe> pipes;
  return pipes;
}

void Pump::count_off(std::size_t bytes) {
  if (left_ != until_the_end) left_ -= bytes;
}

bool Pump::splice_piece() {
  if (!pipe_ && idle_pipes().empty()) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) throw_system_failure("make a pipe");
    pipe_ = {Descriptor(ends[0]), Descriptor(ends[1])};
    fcntl(ends[0], F_SETPIPE_SZ, pipe_bytes);  // If the user may have no more, a small one serves.
  } else if (!pipe_) {
    pipe_ = std::move(idle_pipes().back());
    idle_pipes().pop_back();
  }
  std::size_t taken = 0;
  if (piped_bytes_ == 0) {
    piped_bytes_ = taken =
        from_.socket().splice_into(pipe_->in.get(), std::min<std::uint64_t>(left_, pipe_bytes));
    count_off(taken);
  }
  const std::size_t given = to_.socket().splice_from(pipe_->out.get(), piped_bytes_);
  piped_bytes_ -= given;
  if (piped_bytes_ == 0) {
    if (idle_pipes().size() < idle_pipes_max) idle_pipes().push_back(std::move(*pipe_));
    pipe_.reset();
  }
  return taken + given > 0;
}

bool Pump::advance() {
  const bool had_ended = from_.has_ended();
  if (is_done()) return false;
  bool moved = false;
  if (is_plain(from_) && is_plain(to_) && from_.input().empty()) {
    from_.release_input();
    moved = to_.flush();
    if (to_.unsent_bytes() == 0 && (pipe_ || from_.may_receive())) moved |= splice_piece();
  } else if (to_.has_room()) {
    if (from_.input().empty()) from_.fill();
    const std::string_view bytes = from_.input().substr(0, left_);
    to_.write(bytes);
    from_.consume(bytes.size());
    count_off(bytes.size());
    moved = !bytes.empty();
  }
  if (from_.has_ended() && from_.input().empty() && left_ != until_the_end && left_ > 0) {
    throw Failure(Errc::link_lost, "the peer has closed too soon");
  }
  return moved || from_.has_ended() != had_ended || is_done();
}

bool Pump::is_done() const {
  const bool has_taken_all =
      left_ == 0 || (left_ == until_the_end && from_.has_ended() && from_.input().empty());
  return (has_taken_all && piped_bytes_ == 0) || to_.socket().is_broken();
}

Task<void> relay(Wakeup& wakeup, Stream& one, Stream& other) {
  Pump there(one, other);
  Pump back(other, one);
  co_await wakeup.run([&] {
    bool moved = there.advance();
    moved |= back.advance();
    if (there.is_done()) other.finish();
    if (back.is_done()) one.finish();
    moved |= one.flush();
    moved |= other.flush();
    const bool is_sent = one.unsent_bytes() + other.unsent_bytes() == 0;
    return there.is_done() && back.is_done() && is_sent ? Progress::done : progress_if(moved);
  });
}

Task<void> finish_sending(Wakeup& wakeup, Stream& stream) {
  stream.finish();
  return wakeup.run([&stream] {
    const bool moved = stream.flush();
    return stream.unsent_bytes() == 0 ? Progress::done : progress_if(moved);
  });
}

Task<void> wind_up(Wakeup& wakeup, Stream& guest, Stream& server) {
  server.finish();
  guest.finish();
  return wakeup.run([&guest = guest.socket(), &server = server.socket()] {
    bool moved = guest.flush();
    moved |= server.flush();
    guest.consume(guest.input().size());
    const bool is_sent = guest.unsent_bytes() + server.unsent_bytes() == 0;
    return guest.has_ended() && is_sent ? Progress::done : progress_if(guest.fill() || moved);
  });
}

Task<std::string> read_exactly(Wakeup& wakeup, Stream& stream, std::size_t count) {
  co_await wakeup.run_within(answer_time_max, [&] {
    const bool has_sent = stream.flush();
    if (stream.input().size() >= count) return Progress::done;
    if (stream.has_ended()) throw Failure(Errc::link_lost, "the peer has closed");
    return progress_if(stream.fill() || has_sent);
  });
  std::string bytes(stream.input().substr(0, count));
  stream.consume(count);
  co_return bytes;
}

}  // namespace airlock::net
