#pragma once

#include "base/async.hpp"

namespace airlock {

/// Bytes in both directions. One read and one write may be under way at once.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  /// Returns the next bytes, or an empty string at the end of the stream.
  virtual Task<std::string> read() = 0;
  /// Returns once the other side has room for the bytes.
  virtual Task<void> write(std::string bytes) = 0;
  /// Tells the other side that nothing more will be written.
  virtual Task<void> finish() = 0;
};

/// Copies all of `from` to `to`, and then calls `to.finish()`.
Task<void> pump(ByteStream& from, ByteStream& to);

/// Pumps both ways until both have ended, or either fails.
Task<void> splice(ByteStream& one, ByteStream& other);

}  // namespace airlock
