#pragma once

#include <set>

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

/// Where a cluster keeps tenants and tokens. A node's TenantRequests has a copy.
class SharedAccess {
 public:
  virtual ~SharedAccess() = default;

  /// They store what `make` returns, which the copy then has. It is called with the copy up to
  /// date, and again if another node has changed the same thing meanwhile. It may throw to refuse.
  virtual Task<void> put_tenant(std::function<Tenant()> make) = 0;
  virtual Task<void> put_token(std::function<ApiToken()> make) = 0;

  virtual Task<void> catch_up() = 0;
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

  /// Throws `rate_limited` if the tenant has made too many, and `service_unavailable` if its
  /// limits are unknown.
  void count_request(const std::string& tenant);

  [[nodiscard]] const std::map<std::string, Tenant>& all() const { return tenants_; }
  [[nodiscard]] const Tenant& get(const std::string& name) const;
  /// None, for a tenant that the server itself uses.
  [[nodiscard]] TenantLimits limits_of(const std::string& name) const;
  /// Makes the tenant, if it is new. `change` may throw to refuse, and may be called again.
  Task<Tenant> change_limits(std::string name, std::function<void(TenantLimits&)> change);

  /// An operator has those of all tenants. Oldest first.
  [[nodiscard]] std::vector<ApiToken> tokens(const Caller& caller) const;
  Task<NewToken> create_token(Caller caller, TokenRequest request);
  Task<ApiToken> revoke_token(Caller caller, std::string id);

  /// From now on, changes go there, and come back through mirror().
  void share_through(SharedAccess& shared) { shared_ = &shared; }
  void mirror(const Tenant& tenant);
  void mirror(const ApiToken& token);
  /// Looks for what other nodes have just made. It is quick, however many call it, and never fails.
  Task<void> catch_up();

 private:
  /// It holds a second's worth of requests.
  struct Allowance {
    double requests = 0;
    Instant at;
  };

  /// Returns what `make` has made, once that is stored.
  template <class Item>
  Task<Item> store(std::function<Item()> make);
  template <class Item>
  Task<void> save_copy(const Item& item);
  [[nodiscard]] ApiToken draft_token(const Caller& caller, const TokenRequest& request,
                                     std::string_view secret) const;
  void require_known_limits(const std::string& tenant) const;
  Tenant& place_of(const Tenant& tenant) { return tenants_[tenant.name]; }
  ApiToken& place_of(const ApiToken& token) { return tokens_[token.sha256]; }

  Runtime runtime_;
  AccessStore store_;
  SharedAccess* shared_ = nullptr;
  Semaphore editing_;
  std::map<std::string, Tenant> tenants_;
  std::set<std::string> damaged_tenants_;   ///< Their files are damaged or missing.
  std::map<std::string, ApiToken> tokens_;  ///< By hash.
  std::map<std::string, Allowance> allowances_;
};

bool may_see_token(const Caller& caller, const ApiToken& token);

/// As it is stored: in lower case. Throws `invalid_request`.
std::string tenant_name_from(std::string_view text);

}  // namespace airlock
