#pragma once

#include "service/access/tenant_requests.hpp"
#include "service/access/token_table.hpp"

namespace airlock {

struct Services;

struct TokenRequest {
  std::string tenant;  ///< If an operator names an unknown tenant, it is created.
  Role role{};
  std::optional<std::string> name;
  std::optional<Duration> lifetime;
};

struct NewToken {
  ApiToken token;
  std::string secret;  ///< 64 hex digits, which are kept nowhere.
};

/// What becomes of the tokens that a token has made, and of theirs, when it is revoked.
enum class Descendants { revoked, kept };

/// Making and ending tokens. For the I/O thread only. Refusals are thrown.
class TokenRequests {
 public:
  static constexpr std::size_t tokens_per_tenant_max = 10'000;
  static constexpr std::size_t console_tokens_per_maker_max = 100;
  static constexpr std::chrono::hours console_token_lifetime{12};

  TokenRequests(const Services& services, TenantRequests& tenants)
      : services_(services), tenants_(tenants) {}

  /// Makes sure that the token which first() returns exists.
  Task<void> recover() const;

  [[nodiscard]] TokenTable& table() const;

  /// The token that `airlock env` prints.
  [[nodiscard]] const ApiToken& first() const;

  /// Has `publish` called, on the thread pool, with the id of each new first() token.
  void on_rotation(std::function<void(const std::string&)> publish) const;
  /// Picks up tokens that other nodes have just made. It is cheap to call often, and never fails.
  Task<void> catch_up() const;

  /// The tokens that the caller may see, oldest first. An operator sees those of all tenants.
  [[nodiscard]] std::vector<ApiToken> list(const Caller& caller) const;
  Task<NewToken> create(Caller caller, TokenRequest request) const;
  Task<ApiToken> revoke(Caller caller, std::string id, Descendants descendants) const;

  /// Replaces the first() token. The new secret is derived from the data directory's key, so
  /// someone who has stolen only the old token cannot learn it.
  Task<ApiToken> rotate(Cause cause, Descendants descendants) const;

  /// A token with its maker's rights, for a browser. Each `ticket` gives one, on whichever node.
  Task<NewToken> create_for_console(const ApiToken& maker, std::string ticket,
                                    std::string request_id) const;

 private:
  Task<ApiToken> put(std::function<ApiToken()> make) const;
  [[nodiscard]] bool has_old_nodes() const;
  [[nodiscard]] ApiToken draft(const Cause& cause, const TokenRequest& request,
                               std::string_view secret) const;
  [[nodiscard]] std::size_t count_good(const std::function<bool(const ApiToken&)>& counts) const;
  Task<ApiToken> end(Cause cause, std::string id, Descendants descendants) const;

  const Services& services_;
  TenantRequests& tenants_;
};

bool may_see_token(const Caller& caller, const ApiToken& token);

}  // namespace airlock
