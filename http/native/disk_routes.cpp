// What tenants keep on the disk, and how they free it.

#include "http/json_response.hpp"
#include "http/native/call.hpp"
#include "service/host/disk_use_requests.hpp"

namespace airlock::http::native {
namespace {

Json describe_tenant_disk(const TenantDisk& disk) {
  Json largest = Json::array();
  for (const SandboxDiskUse& sandbox : disk.use.largest) {
    largest.push_back({{"sandbox_id", sandbox.id},
                       {"deleted", sandbox.is_deleted},
                       {"size_bytes", sandbox.bytes}});
  }
  return {{"name", disk.tenant},
          {"size_bytes", disk.use.total()},
          {"sandboxes_bytes", disk.use.sandboxes},
          {"snapshots_bytes", disk.use.snapshots},
          {"output_bytes", disk.use.output},
          {"templates_bytes", disk.use.templates},
          {"purgeable_bytes", disk.use.purgeable},
          {"limit_bytes", disk.limit_mib ? Json(*disk.limit_mib << 20) : Json()},
          {"available_bytes", disk.available_bytes},
          {"largest_sandboxes", std::move(largest)}};
}

Task<Response> get_disk_use(const Call& call) {
  const DiskUseReport report = co_await call.core.disk_use().report(call.caller);
  Json tenants = Json::array();
  for (const TenantDisk& disk : report.tenants) tenants.push_back(describe_tenant_disk(disk));
  Json host;
  if (call.caller.is_operator()) {
    host = {{"free_bytes", report.host.free}, {"reserve_bytes", report.host.reserve}};
  }
  co_return json_response(200, {{"tenants", std::move(tenants)}, {"host", std::move(host)}});
}

Task<Response> purge_output(const Call& call) {
  std::optional<std::string> sandbox;
  if (call.parameters.contains("sandbox_id")) sandbox = call.sandbox_id();
  const PurgedOutput purged = co_await call.core.disk_use().purge(call.caller, sandbox);
  co_return json_response(200, {{"sessions", purged.sessions}, {"freed_bytes", purged.bytes}});
}

}  // namespace

std::vector<Route> disk_routes() {
  return {{"GET", "/disk", get_disk_use, Access::reader},
          {"POST", "/output:purge", purge_output, Access::administrator},
          {"POST", "/sandboxes/{sandbox_id}/output:purge", purge_output, Access::administrator}};
}

}  // namespace airlock::http::native
