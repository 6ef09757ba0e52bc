#pragma once

#include "base/clock.hpp"
#include "projections/tenant_directory.hpp"
#include "service/caller.hpp"
#include "service/token_bucket.hpp"

namespace airlock {

class AccessRecords;

/// Tenants and their limits. For the I/O thread only. Refusals are thrown.
class TenantRequests final : public TenantDirectory {
 public:
  TenantRequests(Clock& clock, AccessRecords& records) : clock_(clock), records_(records) {}

  /// Throws `rate_limited` if the tenant has made too many, and `service_unavailable` if its
  /// limits are unknown.
  void count_request(const std::string& tenant);
  void require_known_limits(const std::string& tenant) const;

  [[nodiscard]] const std::map<std::string, Tenant>& all() const override;
  [[nodiscard]] const Tenant& get(const std::string& name) const;
  /// Makes the tenant, if it is new. `change` may throw to refuse, and may be called again.
  Task<Tenant> update(Cause cause, std::string name, std::function<void(Tenant&)> change);

 private:
  Clock& clock_;
  AccessRecords& records_;
  std::map<std::string, TokenBucket> buckets_;  ///< Each holds a second's worth of requests.
};

Failure no_such_tenant(const std::string& name);

/// Whether `text` is 1 to 64 letters, digits and `marks`, and starts with a letter or digit.
bool is_access_name(std::string_view text, std::string_view marks);

/// Validates a tenant's name, and returns it trimmed and in lower case. Throws `invalid_request`.
std::string tenant_name_from(std::string_view text);

}  // namespace airlock
