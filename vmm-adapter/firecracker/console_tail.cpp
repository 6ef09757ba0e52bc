#include "vmm-adapter/firecracker/console_tail.hpp"

#include <sys/stat.h>

namespace airlock {
namespace {

constexpr std::size_t tail_bytes = 16 * 1024;
constexpr std::size_t fifo_bytes = 64 * 1024;
constexpr Duration reading_pause{100};

}  // namespace

struct ConsoleTail::State {
  void read_available() {
    thread_local std::string buffer(fifo_bytes, 0);
    const ssize_t count = read(fifo.native_handle(), buffer.data(), buffer.size());
    if (count <= 0) return;
    tail.append(buffer, 0, count);
    if (tail.size() > tail_bytes) tail = tail.substr(tail.size() - tail_bytes);
  }

  static Task<void> follow(std::shared_ptr<State> state, Runtime runtime) try {
    for (;;) {
      co_await state->fifo.async_wait(asio::posix::stream_descriptor::wait_read,
                                      asio::use_awaitable);
      state->read_available();
      co_await runtime.clock.sleep(reading_pause);
    }
  } catch (const boost::system::system_error&) {
    co_return;  // ~ConsoleTail() has closed the FIFO.
  }

  asio::posix::stream_descriptor fifo;
  std::string tail;
};

ConsoleTail::ConsoleTail(const Runtime& runtime, Descriptor fifo)
    : state_(std::make_shared<State>(asio::posix::stream_descriptor(runtime.io, fifo.release()))) {
  spawn(runtime.io, State::follow(state_, runtime));
}

ConsoleTail::~ConsoleTail() {
  boost::system::error_code ignored;
  std::ignore = state_->fifo.close(ignored);
}

std::string ConsoleTail::text() {
  state_->read_available();
  return state_->tail;
}

Descriptor open_console(const Path& path) {
  if (mkfifo(path.c_str(), 0600) != 0 && errno != EEXIST) {
    throw_system_failure("make " + path.string());
  }
  Descriptor fifo(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!fifo) throw_system_failure("open " + path.string());
  return fifo;
}

}  // namespace airlock
