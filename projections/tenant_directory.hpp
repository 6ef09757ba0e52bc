#pragma once

#include <map>

#include "events/access.hpp"

namespace airlock {

/// The tenants and their limits, as they are now. For the I/O thread only.
class TenantDirectory {
 public:
  virtual ~TenantDirectory() = default;

  [[nodiscard]] virtual const std::map<std::string, Tenant>& all() const = 0;

  /// An unknown tenant, such as one that the server itself uses, has no limits and the defaults.
  [[nodiscard]] const Tenant& settings_of(const std::string& name) const {
    static const Tenant unknown;
    const auto found = all().find(name);
    return found == all().end() ? unknown : found->second;
  }

  [[nodiscard]] TenantLimits limits_of(const std::string& name) const {
    return settings_of(name).limits;
  }
};

}  // namespace airlock
