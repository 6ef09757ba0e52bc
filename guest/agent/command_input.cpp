#include "guest/agent/command_input.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

constexpr const char* input_closed_message = "the process's input is closed";

}  // namespace

Descriptor CommandInput::open() {
  Pipe pipe = open_pipe();
  check(fchmod(pipe.reader.number(), 0444), "share a pipe");  // For opening /dev/stdin.
  check(fcntl(pipe.writer.number(), F_SETFL, O_NONBLOCK), "set up a pipe");
  pipe_ = std::move(pipe.writer);
  return std::move(pipe.reader);
}

void CommandInput::accept(StreamId stream, const protocol::Input& input, std::string_view bytes) {
  if (waiting_) throw Refused("conflict", "earlier input for the process is still waiting");
  if (input.offset > delivered_) {
    throw Refused("conflict", "the input would leave a gap: the process has " +
                                  std::to_string(delivered_) + " bytes");
  }
  bytes.remove_prefix(std::min<std::uint64_t>(delivered_ - input.offset, bytes.size()));
  if (!pipe_.is_open()) {
    // A repeat of a request that took effect gets the same answer.
    if (!bytes.empty()) throw Refused("conflict", input_closed_message);
    return link_.succeed(stream);
  }
  if (budget_.is_spent() && bytes.size() > PIPE_BUF) {
    throw Refused("exhausted", "too much input is waiting for processes that do not read it");
  }
  waiting_ = Waiting{stream, std::string(bytes), 0, input.close};
  budget_.used += bytes.size();
  write_waiting();
}

// SIGPIPE needs no care: PID 1 gets no signal that it has not asked for, and Systemd blocks it.
void CommandInput::write_waiting() {
  while (waiting_->written < waiting_->bytes.size()) {
    const auto rest = std::string_view(waiting_->bytes).substr(waiting_->written);
    const ssize_t count = write(pipe_.number(), rest.data(), rest.size());
    if (count < 0) {
      if (errno == EPIPE || errno == EIO) return close();
      if (!watch_) watch_.emplace(loop_, pipe_, EPOLLOUT, [this] { write_waiting(); });
      return;
    }
    waiting_->written += count;
    delivered_ += count;
    on_delivery_(rest.substr(0, count));
  }
  link_.succeed(waiting_->stream);
  const bool then_close = waiting_->then_close;
  drop_stream();
  if (then_close) pipe_.close();
}

void CommandInput::close() {
  if (waiting_) link_.refuse(waiting_->stream, {"conflict", input_closed_message});
  drop_stream();
  pipe_.close();
}

void CommandInput::drop_stream() {
  if (waiting_) budget_.used -= waiting_->bytes.size();
  waiting_.reset();
  watch_.reset();
}

}  // namespace airlock::guest
