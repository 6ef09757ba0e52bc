#include "base/byte_stream.hpp"

namespace airlock {

Task<void> pump(ByteStream& from, ByteStream& to) {
  for (;;) {
    std::string bytes = co_await from.read();
    if (bytes.empty()) co_return co_await to.finish();
    co_await to.write(std::move(bytes));
  }
}

Task<void> splice(ByteStream& one, ByteStream& other) {
  return both(pump(one, other), pump(other, one));
}

}  // namespace airlock
