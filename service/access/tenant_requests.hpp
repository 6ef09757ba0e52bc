#pragma once

#include "base/clock.hpp"
#include "projections/tenant_directory.hpp"
#include "service/caller.hpp"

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
  Task<Tenant> change_limits(Cause cause, std::string name,
                             std::function<void(TenantLimits&)> change);

 private:
  /// It holds a second's worth of requests.
  struct Allowance {
    double requests = 0;
    Instant at;
  };

  Clock& clock_;
  AccessRecords& records_;
  std::map<std::string, Allowance> allowances_;
};

Failure no_such_tenant(const std::string& name);

/// Up to 64 letters, digits and `marks`, of which the first is no mark.
bool is_access_name(std::string_view text, std::string_view marks);

/// As it is stored: in lower case. Throws `invalid_request`.
std::string tenant_name_from(std::string_view text);

}  // namespace airlock
