#pragma once

#include <span>

#include "http/credentials.hpp"
#include "http/transport/message.hpp"
#include "service/core.hpp"

namespace airlock::http::e2b {

struct Signer {
  std::string sandbox;
  const ApiToken* source = nullptr;
};

/// Finds the sandbox and the API token of a signed URL, which names neither. That takes a hash for
/// each pair, and anybody can ask for it. So one search runs at a time, in short slices shared
/// among clients, and searches that find nothing get a fifth of one thread's time.
class SignerSearch {
 public:
  SignerSearch(const Core& core, const Credentials& credentials)
      : core_(core), credentials_(credentials), permits_(core.runtime().io, 1) {}

  /// Searches this node's sandboxes, or `only` that one. Throws `rate_limited` if the client has
  /// too many searches waiting.
  Task<std::optional<Signer>> find(const Request& request, const Sandbox* only = nullptr);

 private:
  [[nodiscard]] std::optional<Signer> try_each(const Request& request,
                                               std::span<const std::string> sandboxes,
                                               const std::vector<const ApiToken*>& sources) const;

  const Core& core_;
  const Credentials& credentials_;
  Semaphore permits_;
};

}  // namespace airlock::http::e2b
