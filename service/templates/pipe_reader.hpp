#pragma once

#include "base/byte_stream.hpp"

namespace airlock {

/// Reads a stream by lines and by counts. Each call returns nothing at the stream's end.
class PipeReader {
 public:
  explicit PipeReader(ByteStream& stream) : stream_(stream) {}

  Task<std::string> up_to(std::size_t count) {
    if (held_.empty() && count > 0) held_ = co_await stream_.read();
    co_return take(std::min(count, held_.size()));
  }

  Task<std::string> exactly(std::size_t count) {
    while (held_.size() < count) {
      if (!co_await read_more()) co_return "";
    }
    co_return take(count);
  }

  Task<std::string> line(std::size_t bytes_max) {
    for (std::size_t searched = 0;;) {
      if (const std::size_t end = held_.find('\n', searched); end != std::string::npos)
        co_return take(end + 1);
      searched = held_.size();
      if (searched > bytes_max) throw Failure(Errc::operation_failed, "a line is too long");
      if (!co_await read_more()) co_return "";
    }
  }

 private:
  Task<bool> read_more() {
    const std::string more = co_await stream_.read();
    held_ += more;
    co_return !more.empty();
  }

  std::string take(std::size_t count) {
    std::string taken = held_.substr(0, count);
    held_.erase(0, count);
    return taken;
  }

  ByteStream& stream_;
  std::string held_;
};

}  // namespace airlock
