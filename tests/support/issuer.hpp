#pragma once

#include "base/crypto.hpp"
#include "http/credentials.hpp"

namespace airlock::testing {

/// Its time passes only when it is set, and its alarms never ring.
class StillClock final : public Clock {
 public:
  [[nodiscard]] Instant now() const override { return time; }
  [[nodiscard]] Alarm after(Duration /*delay*/, std::function<void()> /*ring*/) override {
    return {};
  }

  Instant time{std::chrono::hours(500'000)};
};

/// Credentials with no server around them.
struct Issuer {
  explicit Issuer(std::string key = "key") : credentials(std::move(key), tokens, clock) {}

  /// Its secret is its id.
  const ApiToken& add(const std::string& id, const std::string& maker = "system",
                      TokenKind kind = TokenKind::ordinary) {
    tokens.put({.id = id,
                .tenant = "blue",
                .kind = kind,
                .sha256 = to_hex(sha256(id)),
                .created_by = maker});
    return *tokens.with_id(id);
  }

  void revoke(const std::string& id, Descendants descendants) {
    ApiToken token{.id = id, .revoked_by = "someone", .revoked_at = clock.time};
    if (descendants == Descendants::revoked) token.descendants_revoked_at = clock.time;
    tokens.put(token);
  }

  StillClock clock;
  TokenTable tokens{clock};
  http::Credentials credentials;
};

}  // namespace airlock::testing
