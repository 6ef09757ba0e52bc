#pragma once

#include "actors/core.hpp"
#include "http/credentials.hpp"
#include "http/message.hpp"

namespace airlock::http::e2b {

/// Finds the sandbox of a signed URL, which names none. That takes a hash for each sandbox, and
/// anybody can ask for it. So searches run one at a time, clients take turns, and those that find
/// nothing get a fifth of one thread's time.
class SignerSearch {
 public:
  SignerSearch(const Core& core, const Credentials& credentials)
      : core_(core), credentials_(credentials), turns_(core.runtime().io, 1) {}

  /// Among this node's sandboxes. Throws `rate_limited` if the client has too many searches
  /// waiting.
  Task<std::optional<std::string>> find(const Request& request);

 private:
  const Core& core_;
  const Credentials& credentials_;
  Semaphore turns_;
};

}  // namespace airlock::http::e2b
