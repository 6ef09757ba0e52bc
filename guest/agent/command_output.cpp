#include "guest/agent/command_output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace airlock::guest {
namespace {

// More than the kernel buffers for a terminal, which cannot be asked how much it holds.
constexpr std::size_t terminal_backlog_bytes_max = 128 * 1024;

}  // namespace

void CommandOutput::open_terminal(Descriptor terminal) {
  sources_[0].pipe = std::move(terminal);
  is_terminal_ = true;
}

Descriptor CommandOutput::open(protocol::Channel channel) {
  Pipe pipe = open_pipe();
  // Opening /dev/stdout checks the pipe's mode, for whichever user the process is by then.
  check(fchmod(pipe.writer.number(), 0666), "share a pipe");
  check(fcntl(pipe.reader.number(), F_SETFL, O_NONBLOCK), "set up a pipe");
  sources_[channel == protocol::Channel::out ? 0 : 1].pipe = std::move(pipe.reader);
  return std::move(pipe.writer);
}

void CommandOutput::resume() {
  if (buffer_.room() == 0) return;
  for (Source& source : sources_) {
    if (source.watch || !source.pipe.is_open()) continue;
    source.watch.emplace(loop_, source.pipe, EPOLLIN, [this, &source] { on_readable(source); });
  }
}

void CommandOutput::on_readable(Source& source) {
  Source& other = sources_[&source == sources_.data() ? 1 : 0];
  const bool is_room_scarce = buffer_.room() < OutputBuffer::piece_bytes_max;
  if (is_room_scarce && last_read_ == &source) read_from(other, buffer_.room());
  if (buffer_.room() == 0) return source.watch.reset();
  read_from(source, buffer_.room());
}

std::size_t CommandOutput::read_from(Source& source, std::size_t bytes_max) {
  static std::array<char, OutputBuffer::piece_bytes_max> block;
  if (bytes_max == 0 || !source.pipe.is_open()) return 0;
  const ssize_t count = read(source.pipe.number(), block.data(), std::min(bytes_max, block.size()));
  if (count == 0 || (count < 0 && errno == EIO)) {
    source.watch.reset();
    source.pipe.close();
  }
  if (count <= 0) return 0;
  buffer_.append(source.channel, {block.data(), static_cast<std::size_t>(count)});
  last_read_ = &source;
  return count;
}

CommandOutput::PipeState CommandOutput::pipe_state() const {
  std::array<pollfd, 2> pipes{
      {{sources_[0].pipe.number(), POLLIN, 0}, {sources_[1].pipe.number(), POLLIN, 0}}};
  PipeState state;
  if (poll(pipes.data(), pipes.size(), 0) < 0) return state;
  for (const pollfd& pipe : pipes) {
    if (pipe.fd >= 0 && (pipe.revents & POLLHUP) == 0) state.has_writers = true;
    if ((pipe.revents & POLLIN) != 0) state.has_bytes = true;
  }
  return state;
}

void CommandOutput::drain() {
  for (Source& source : sources_) {
    if (!source.pipe.is_open()) continue;
    // Counted first, because a descendant may refill the pipe as fast as it is read.
    int waiting = 0;
    check(ioctl(source.pipe.number(), FIONREAD, &waiting), "measure a pipe");
    std::size_t left = is_terminal_ ? terminal_backlog_bytes_max : waiting;
    while (const std::size_t count = read_from(source, left)) left -= count;
  }
}

void CommandOutput::finish(LateOutput& late, const LateOutput::Writer& writer) {
  drain();
  for (Source& source : sources_) {
    source.watch.reset();
    if (is_terminal_) source.pipe.close();
    if (source.pipe.is_open()) late.adopt(std::move(source.pipe), writer);
  }
}

}  // namespace airlock::guest
