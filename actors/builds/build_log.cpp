#include "actors/builds/build_log.hpp"

namespace airlock {
namespace {

constexpr std::uint64_t log_bytes_max = 16 * 1024 * 1024;

}  // namespace

Task<void> BuildLog::say(std::string line) {
  return append((within_line_ ? "\n" : "") + std::move(line) + '\n');
}

Task<void> BuildLog::add_output(std::string text) {
  if (full_ || text.empty()) co_return;
  full_ = size_ + text.size() > log_bytes_max;
  co_await (full_ ? say("The log has reached 16 MiB, so further output is left out")
                  : append(std::move(text)));
}

Task<void> BuildLog::append(std::string text) {
  co_await blocking(runtime_.pool, [&] { File(file_, O_WRONLY | O_CREAT).write_at(size_, text); });
  size_ += text.size();
  within_line_ = !text.ends_with('\n');
  changed_.notify();
}

void BuildLog::close() {
  closed_ = true;
  changed_.notify();
}

Task<void> BuildLog::await_beyond(std::uint64_t offset) {
  co_await changed_.until([&] { return closed_ || size_ > offset; });
}

}  // namespace airlock
