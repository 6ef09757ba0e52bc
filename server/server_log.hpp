#pragma once

namespace airlock {

/// While it lasts, the log goes to standard error as lines of text or JSON. A thread of its own
/// writes them, and the oldest are dropped if nobody reads, so that the server never waits.
class ServerLog {
 public:
  explicit ServerLog(bool as_json);
  ServerLog(const ServerLog&) = delete;
  ServerLog& operator=(const ServerLog&) = delete;
  /// Waits a moment for what is unwritten.
  ~ServerLog();
};

}  // namespace airlock
