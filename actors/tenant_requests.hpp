#pragma once

#include "actors/caller.hpp"
#include "events/store/access_store.hpp"
#include "events/support/clock.hpp"

namespace airlock {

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

/// Tenants, their limits and their tokens. For the I/O thread only. Refusals are thrown.
class TenantRequests {
 public:
  static constexpr std::size_t tokens_per_tenant_max = 10'000;

  /// Reads the store, which blocks.
  TenantRequests(Runtime runtime, AccessStore store);

  /// Null if there has never been one. It may have expired, or have been revoked.
  [[nodiscard]] const ApiToken* token_with(std::string_view secret) const;
  /// Empty unless the token is good now.
  [[nodiscard]] std::optional<Caller> caller_with(std::string_view secret) const;

  /// Throws `rate_limited` if the tenant has made too many.
  void count_request(const std::string& tenant);

  [[nodiscard]] const std::map<std::string, Tenant>& all() const { return tenants_; }
  [[nodiscard]] const Tenant& get(const std::string& name) const;
  /// None, for a tenant that the server itself uses.
  [[nodiscard]] TenantLimits limits_of(const std::string& name) const;
  /// Makes the tenant, if it is new. `change` may throw to refuse.
  Task<Tenant> change_limits(std::string name, std::function<void(TenantLimits&)> change);

  /// An operator has those of all tenants. Oldest first.
  [[nodiscard]] std::vector<ApiToken> tokens(const Caller& caller) const;
  Task<NewToken> create_token(Caller caller, TokenRequest request);
  Task<ApiToken> revoke_token(Caller caller, std::string id);

 private:
  /// It holds a second's worth of requests.
  struct Allowance {
    double requests = 0;
    Instant at;
  };

  Runtime runtime_;
  AccessStore store_;
  Semaphore editing_;
  std::map<std::string, Tenant> tenants_;
  std::map<std::string, ApiToken> tokens_;  ///< By hash.
  std::map<std::string, Allowance> allowances_;
};

bool may_see_token(const Caller& caller, const ApiToken& token);

/// As it is stored: in lower case. Throws `invalid_request`.
std::string tenant_name_from(std::string_view text);

}  // namespace airlock
