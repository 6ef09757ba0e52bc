#include "service/host/fleet_requests.hpp"

#include "actors/runners/capacity/capacity.hpp"
#include "actors/runners/capacity/sandbox_counts.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/internals.hpp"
#include "service/other_nodes.hpp"

namespace airlock {

TenantUsage FleetRequests::of_tenant(const std::string& name) const {
  return {services_.sandbox_counts.counts_of(name), capacity_.load_of(name),
          services_.tenants.limits_of(name)};
}

Task<UsageByTenant> FleetRequests::of_tenants(std::vector<std::string> names) const {
  UsageByTenant usage;
  for (const std::string& name : names) usage[name] = of_tenant(name);
  if (services_.other_nodes != nullptr) co_await services_.other_nodes->add_usage(usage);
  co_return usage;
}

Task<HostUsage> FleetRequests::of_host() const {
  const HostRoom free = co_await services_.on_pool(services_.host_room);
  co_return HostUsage{capacity_.load(), capacity_.waiting(), services_.settings.admission, free,
                      services_.vmm.platform()};
}

}  // namespace airlock
