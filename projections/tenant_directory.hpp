#pragma once

#include <map>

#include "events/access.hpp"

namespace airlock {

/// The tenants and their limits, as they are now. For the I/O thread only.
class TenantDirectory {
 public:
  virtual ~TenantDirectory() = default;

  [[nodiscard]] virtual const std::map<std::string, Tenant>& all() const = 0;

  /// The tenant's limits. An unknown tenant, such as one that the server itself uses, has none.
  [[nodiscard]] TenantLimits limits_of(const std::string& name) const {
    const auto found = all().find(name);
    return found == all().end() ? TenantLimits{} : found->second.limits;
  }
};

}  // namespace airlock
