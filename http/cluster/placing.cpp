// RoutedRequest's handling of creates and builds, which have no owner node yet.

#include "base/crypto.hpp"
#include "base/untrusted_json.hpp"
#include "http/cluster/home_node.hpp"
#include "http/cluster/routed_request.hpp"
#include "http/e2b/names.hpp"
#include "http/e2b/sandbox_settings.hpp"
#include "http/e2b/snapshots.hpp"
#include "http/native/call.hpp"
#include "http/transport/syntax.hpp"
#include "service/templates/template_requests.hpp"

namespace airlock::http {
namespace {

constexpr int nodes_tried_max = 4;
constexpr int unavailable_status = 503;

/// The E2B API sets `should-retry: false` on every refusal that may have left a sandbox behind.
bool forbids_repeat(const Response& response) {
  return std::ranges::any_of(response.headers, [](const auto& header) {
    return in_lower_case(header.first) == "should-retry" && header.second == "false";
  });
}

bool is_undone(const Relay::Delivery& refused) {
  return refused.fate == Relay::Fate::unreached || refused.fate == Relay::Fate::misdirected ||
         !forbids_repeat(refused.response);
}

std::optional<std::string> node_of_build(const Core& core, const TemplateKey& key,
                                         const std::string& id) {
  if (id.empty()) return std::nullopt;
  try {
    const std::vector<BuildRecord>& builds = core.templates().record(key).builds;
    const auto found = std::ranges::find(builds, id, &BuildRecord::id);
    return found == builds.end() ? std::nullopt : std::optional(found->node);
  } catch (const Failure&) {
    return std::nullopt;  // The template of an announced build may have no record yet.
  }
}

}  // namespace

/// As much of a create as decides where it goes.
struct RoutedRequest::PlacementRequest {
  std::string tenant;
  std::string template_name;
  std::optional<int> memory_mib;
  std::string source;  ///< An id that leads to its snapshot, if it is made from one.
  std::string key_stream;
};

Task<RoutedRequest::PlacementRequest> RoutedRequest::read_placement_request() const {
  Caller caller = *caller_;
  caller.tenant = acting_tenant();
  PlacementRequest placement_request{caller.tenant};
  const Json json = parse_untrusted_json(request_.body, request_values_max);
  const Field body(json);
  std::optional<std::string> key;
  if (match_.dialect == Dialect::e2b) {
    const e2b::Call call{{dependencies_.core,
                          dependencies_.credentials,
                          *match_.route,
                          request_,
                          {},
                          caller,
                          dependencies_.local.site()}};
    const std::string name = body["templateID"].text(SIZE_MAX);
    placement_request.template_name = e2b::TemplateName::parse(name).name;
    placement_request.memory_mib = e2b::read_machine_size(body).memory_mib;
    if (const auto snapshot = co_await e2b::find_snapshot(call, name))
      placement_request.source = snapshot->sandbox;
    if (const auto idempotency = call.idempotency()) key = idempotency->scoped_key;
  } else {
    if (body["snapshot"]) {
      placement_request.source = body["snapshot"].text(SIZE_MAX);
      if (!is_id(placement_request.source, id_prefix::snapshot))
        body["snapshot"].refuse("is not an id");
    } else {
      placement_request.template_name =
          TemplateReference::parse(body["template"].text(SIZE_MAX)).name;
    }
    if (const Field memory = body["resources"]["memory_mib"]) {
      placement_request.memory_mib = static_cast<int>(memory.integer(1, INT32_MAX));
    }
    key = native::scoped_key("POST /sandboxes", request_);
  }
  if (key) placement_request.key_stream = dependencies_.core.sandboxes().key_stream(caller, *key);
  co_return placement_request;
}

Task<Response> RoutedRequest::create() {
  std::optional<PlacementRequest> placement_request;
  try {
    placement_request = co_await read_placement_request();
  } catch (const Failure& failure) {
    if (failure.code() != Errc::invalid_request) throw;
  }
  // Let the local route refuse a bad or forbidden request, since it has the right message.
  if (!placement_request || caller_->role < Role::member) co_return co_await serve_here({});
  co_return co_await place(std::move(*placement_request));
}

Task<Response> RoutedRequest::place(PlacementRequest placement_request) {
  cluster::Node& node = dependencies_.node;
  std::set<std::string> avoided;
  Response refusal;
  for (bool may_go_on = true;;) {
    // Checked after a refusal too: a request with the same key may have won on another node.
    std::optional<std::string> made;
    if (!placement_request.key_stream.empty())
      made = co_await node.sandbox_of_key(placement_request.key_stream);
    if (made) co_return co_await to_owner(*made);
    if (!may_go_on) co_return refusal;

    Relay::Delivery delivery;
    if (placement_request.source.empty()) {
      const auto chosen = node.place(placement_request.tenant, placement_request.template_name,
                                     placement_request.memory_mib, avoided);
      if (!avoided.insert(chosen ? chosen->name : node.name()).second) co_return refusal;
      delivery = co_await create_on(chosen);
    } else {
      delivery.response = co_await to_owner(placement_request.source);
    }
    if (delivery.response.status != unavailable_status) co_return std::move(delivery.response);
    may_go_on = is_undone(delivery) && placement_request.source.empty() &&
                std::ssize(avoided) < nodes_tried_max;
    refusal = std::move(delivery.response);
  }
}

Task<Relay::Delivery> RoutedRequest::create_on(std::optional<cluster::Member> other) {
  if (other) co_return co_await send_to(std::move(*other));
  const cluster::Node& node = dependencies_.node;
  if (node.obstacle() == "draining") {
    throw Failure(refused_by_node(node.name(), "it is draining, and no other node is ready"));
  }
  co_return Relay::Delivery{Relay::Fate::answered, co_await serve_here({})};
}

// A build's files are uploaded before the build has a name, so a tenant's all go to one node.
Task<Response> RoutedRequest::build() {
  const cluster::Node& node = dependencies_.node;
  // The URL of an upload stands in for a token.
  const bool is_upload = match_.access == Access::anyone;
  if (!is_upload && !caller_) co_return co_await serve_here({});
  const std::string tenant = is_upload
                                 ? from_hex(request_.parameter("tenant").value_or("")).value_or("")
                                 : acting_tenant();

  std::optional<cluster::Member> builder;
  if (const auto name =
          node_of_build(dependencies_.core, {tenant, match_.parameters["name"]}, id_)) {
    const auto found = node.members().find(*name);
    if (found != node.members().end() && *name != node.name()) builder = found->second;
  } else {
    builder = home_node_of(node, tenant);
  }
  if (!builder) co_return co_await serve_here({});
  co_return (co_await send_to(*builder)).response;
}

}  // namespace airlock::http
