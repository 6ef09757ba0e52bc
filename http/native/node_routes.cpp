// What operators can learn about a cluster, and do to it. A single host is its only node.

#include "cluster/node.hpp"
#include "http/field.hpp"
#include "http/native/call.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/host/fleet_requests.hpp"
#include "service/sandboxes/guest_requests.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t node_name_bytes_max = 256;

cluster::Node& cluster_of(const Call& call) {
  // A host that only uploads is a node too, but one that no other can reach.
  if (call.site.node != nullptr && !call.site.node->settings().url.empty()) return *call.site.node;
  throw Failure(Errc::failed_precondition,
                "this server is not part of a cluster; `airlock serve --etcd` starts one that is");
}

Failure no_such_node(const std::string& name) {
  return {Errc::not_found, "there is no node '" + name + "'; `airlock node ls` lists them"};
}

Task<cluster::Member> member_named(const Call& call, std::string name) {
  cluster::Node& node = call.site.node != nullptr ? *call.site.node : cluster_of(call);
  // Ask etcd only for an unknown node, so that known ones can be reached while etcd is down.
  if (!node.members().contains(name)) co_await node.refresh_members();
  if (!node.members().contains(name)) throw no_such_node(name);
  co_return node.members().at(name);
}

Json describe_member(const Call& call, const cluster::Member& member) {
  const std::optional<cluster::Offer>& offer = member.offer;
  const char* live_state = offer && offer->is_draining ? "draining" : "up";
  const cluster::Node* node = call.site.node;
  return {{"name", member.name},
          {"url", member.url.empty() ? Json() : Json(member.url)},
          {"state", offer ? live_state : "down"},
          {"self", member.name == call.core.node_name()},
          {"free_memory_mib", offer ? Json(offer->free_memory_mib) : Json()},
          {"runtime", offer ? Json(offer->platform.vmm) : Json()},
          {"accel", offer ? Json(offer->platform.accel) : Json()},
          {"cluster_format", node != nullptr ? Json(node->format()) : Json()},
          {"max_format", node != nullptr ? Json(member.max_format) : Json()}};
}

/// A node with no `status` is described as down.
Json describe_node(const Call& call, const cluster::Member& member,
                   const std::optional<cluster::NodeStatus>& status) {
  Json described = describe_member(call, member);
  const char* live_state = status && status->is_draining ? "draining" : "up";
  described.update(
      {{"state", status ? live_state : "down"},
       {"sandboxes", status ? Json(status->sandboxes) : Json()},
       {"running", status ? Json(status->machines) : Json()},
       {"unshipped", status ? Json(status->unshipped) : Json()},
       {"trouble", status && status->trouble ? Json(status->trouble->message) : Json()}});
  return described;
}

Task<Json> describe_single_host(const Call& call) {
  const HostUsage host = co_await call.core.fleet().of_host();
  cluster::NodeStatus status{.machines = host.load.machines};
  for (const auto& [name, tenant] : call.core.tenants().all()) {
    for (const auto& [phase, count] : call.core.fleet().of_tenant(name).sandboxes) {
      status.sandboxes += count;
    }
  }
  const cluster::Offer offer{host.platform, host.free.memory_mib};
  Json described = describe_node(call, {.name = call.core.node_name(), .offer = offer}, status);
  co_return described;
}

Task<Response> list_nodes(const Call& call) {
  Json nodes = Json::array();
  if (cluster::Node* node = call.site.node) {
    co_await node->refresh_members();
    for (const auto& [name, member] : node->members())
      nodes.push_back(describe_member(call, member));
  } else {
    nodes.push_back(co_await describe_single_host(call));
  }
  co_return json_response(200, {{"data", std::move(nodes)}});
}

Task<Response> get_node(const Call& call) {
  const std::string& name = call.parameters.at("node");
  if (call.site.node == nullptr) {
    if (name != call.core.node_name()) throw no_such_node(name);
    co_return json_response(200, co_await describe_single_host(call));
  }
  const cluster::Member member = co_await member_named(call, name);
  try {
    co_return json_response(200,
                            describe_node(call, member, co_await call.site.node->status_of(name)));
  } catch (const Failure& failure) {
    if (failure.code() != Errc::service_unavailable) throw;
    Json described = describe_node(call, member, std::nullopt);
    described["trouble"] = failure.error().message;
    co_return json_response(200, described);
  }
}

template <bool is_draining>
Task<Response> set_node_draining(const Call& call) {
  const cluster::Member member = co_await member_named(call, call.parameters.at("node"));
  const cluster::NodeStatus status =
      co_await cluster_of(call).set_draining(member.name, is_draining);
  co_return json_response(200, describe_node(call, member, status));
}

Task<Response> forget_node(const Call& call) {
  const std::string& name = call.parameters.at("node");
  const std::int64_t sandboxes = co_await cluster_of(call).forget(name);
  co_return json_response(200, {{"name", name}, {"sandboxes", sandboxes}});
}

/// The id of the path's sandbox, which may be any tenant's, and may have been deleted.
Task<std::string> known_sandbox(const Call& call) {
  std::string id = call.sandbox_id();
  if ((co_await call.core.guests().find(id)).phase == SandboxPhase::absent) {
    throw Failure(no_such_sandbox(id));
  }
  co_return id;
}

Task<Response> move_sandbox(const Call& call) {
  cluster::Node& node = cluster_of(call);
  const Json json = call.optional_json_body();
  const Field body(json);
  std::string to;
  if (body["node"]) to = (co_await member_named(call, body["node"].text(node_name_bytes_max))).name;
  const std::string id = co_await known_sandbox(call);
  if (to != node.name()) co_await node.move(id, to);
  const cluster::Node::OwnerLocation location = co_await node.locate(id, true);
  co_return json_response(
      200,
      {{"sandbox_id", id}, {"node", location.elsewhere ? location.elsewhere->name : node.name()}});
}

Task<Response> get_whereabouts(const Call& call) {
  const std::string id = co_await known_sandbox(call);
  Json described;
  if (cluster::Node* node = call.site.node) {
    to_json(described, co_await node->whereabouts(id));
  } else {
    to_json(described, cluster::Whereabouts{call.core.node_name()});
    described["links"] = nullptr;
  }
  described["sandbox_id"] = id;
  co_return json_response(200, described);
}

}  // namespace

std::vector<Route> node_routes() {
  const auto route = [](const char* method, const char* path,
                        Task<Response> (*serve)(const Call&)) {
    return Route{method, std::string("/admin/api/v1") + path, serve, Access::operator_only};
  };
  return {route("GET", "/nodes", list_nodes),
          route("GET", "/nodes/{node}", get_node),
          route("POST", "/nodes/{node}:drain", set_node_draining<true>),
          route("POST", "/nodes/{node}:resume", set_node_draining<false>),
          route("POST", "/nodes/{node}:forget", forget_node),
          route("POST", "/sandboxes/{sandbox_id}:move", move_sandbox).routed(Routing::move),
          route("GET", "/sandboxes/{sandbox_id}/whereabouts", get_whereabouts)};
}

}  // namespace airlock::http::native
