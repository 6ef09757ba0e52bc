#pragma once

#include "service/access/tenant_requests.hpp"
#include "service/access/token_table.hpp"

namespace airlock {

struct Services;

struct TokenRequest {
  std::string tenant;  ///< An operator's request makes it, if it is new.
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

  /// Sees to it that there is a first token.
  Task<void> recover() const;

  [[nodiscard]] TokenTable& table() const;

  /// The token that `airlock env` prints.
  [[nodiscard]] const ApiToken& first() const;

  /// `publish` gets the id of each new first token, on the pool.
  void on_rotation(std::function<void(const std::string&)> publish) const;
  /// Looks for what other nodes have just made. It is quick, however many call it, and never fails.
  Task<void> catch_up() const;

  /// An operator has those of all tenants. Oldest first.
  [[nodiscard]] std::vector<ApiToken> list(const Caller& caller) const;
  Task<NewToken> create(Caller caller, TokenRequest request) const;
  Task<ApiToken> revoke(Caller caller, std::string id, Descendants descendants) const;

  /// Replaces the first token. The new one's secret takes the data directory's key, so that
  /// whoever has stolen a token gains nothing by this.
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
