#include "actors/fleet_requests.hpp"

#include "actors/tenant_requests.hpp"

namespace airlock {

TenantUsage FleetRequests::of_tenant(const std::string& name) const {
  return {services_.census.counts_of(name), capacity_.load_of(name),
          services_.tenants.limits_of(name)};
}

Task<HostUsage> FleetRequests::of_host() const {
  const HostRoom free = co_await services_.on_pool(services_.host_room);
  co_return HostUsage{capacity_.load(), capacity_.waiting(), services_.settings.admission, free};
}

}  // namespace airlock
