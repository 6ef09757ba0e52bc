#include "guest/agent/output_drain.hpp"

#include <fcntl.h>

#include <cerrno>

namespace airlock::guest {

OutputDrain::OutputDrain(EventLoop& loop) : loop_(loop), sink_(open_file("/dev/null", O_WRONLY)) {}

void OutputDrain::adopt(Descriptor pipe) {
  const int number = pipe.number();
  Source& source = sources_[number];
  source.pipe = std::move(pipe);
  source.watch.emplace(loop_, source.pipe, EPOLLIN, [this, number] { discard_from(number); });
}

// One helping for each turn of the loop, so that an endless writer starves nothing.
void OutputDrain::discard_from(int pipe) {
  const ssize_t count =
      splice(pipe, nullptr, sink_.number(), nullptr, 64 * 1024, SPLICE_F_NONBLOCK);
  if (count == 0 || (count < 0 && errno != EAGAIN)) sources_.erase(pipe);
}

}  // namespace airlock::guest
