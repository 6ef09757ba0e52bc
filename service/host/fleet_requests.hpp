#pragma once

#include "base/async.hpp"
#include "base/usage.hpp"
#include "events/access.hpp"
#include "events/sandbox.hpp"

namespace airlock {

class Capacity;
struct Services;

struct TenantUsage {
  PhaseCounts sandboxes;
  MachineLoad load;
  TenantLimits limits;
  std::vector<std::string> missing_nodes;  ///< They have sandboxes, and are not counted.
};

using UsageByTenant = std::map<std::string, TenantUsage>;

struct HostUsage {
  MachineLoad load;
  std::size_t waiting = 0;  ///< Starts that wait for room.
  AdmissionSettings limits;
  HostRoom free;
  Platform platform;
};

/// How much of the host is in use, and by whom. Nobody's right is checked.
class FleetRequests {
 public:
  FleetRequests(const Services& services, const Capacity& capacity)
      : services_(services), capacity_(capacity) {}

  /// The tenant's use of this host.
  [[nodiscard]] TenantUsage of_tenant(const std::string& name) const;
  /// The tenants' use, summed over all nodes in a cluster.
  Task<UsageByTenant> of_tenants(std::vector<std::string> names) const;
  Task<HostUsage> of_host() const;

 private:
  const Services& services_;
  const Capacity& capacity_;
};

}  // namespace airlock
