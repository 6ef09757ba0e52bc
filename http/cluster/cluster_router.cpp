#include "http/cluster/cluster_router.hpp"

#include "http/cluster/routed_request.hpp"

namespace airlock::http {
namespace {

bool claims_to_be_from_node(const Request& request) {
  return request.headers.contains(node_token_header);
}

}  // namespace

ClusterRouter::ClusterRouter(cluster::Node& node, HttpPeers& peers, Core& core,
                             const Credentials& credentials, Api& local)
    : dependencies_(new RouterDependencies{node, peers, core, credentials, local}) {
  local.site().node = &node;
}

ClusterRouter::~ClusterRouter() = default;

BodyPlan ClusterRouter::plan_body(const Request& head) const {
  const bool is_call = claims_to_be_from_node(head) && !head.header(forwarded_header);
  return is_call ? BodyPlan{.bytes_max = UINT64_MAX, .streamed = true}
                 : dependencies_->local.plan_body(head);
}

std::string ClusterRouter::tenant_of(const Request& head) const {
  return dependencies_->local.tenant_of(head);
}

Task<Response> ClusterRouter::handle(Request request) {
  if (claims_to_be_from_node(request)) co_return co_await receive(std::move(request));
  RoutedRequest routed(*dependencies_, std::move(request));
  try {
    co_return co_await routed.from_client();
  } catch (const std::exception& exception) {
    co_return routed.refusal(error_of(exception));
  }
}

Task<Response> ClusterRouter::receive(Request request) {
  const HttpPeers& peers = dependencies_->peers;
  if (!peers.is_from_node(request)) {
    co_return RoutedRequest(*dependencies_, std::move(request))
        .refusal({Errc::forbidden, "this is not the token of this cluster's nodes"});
  }
  const std::string& name = dependencies_->node.name();
  Response response;
  if (request.header(addressee_header).value_or(name) != name) {
    response = misdirected_response(peers, "its address is now that of " + name);
  } else if (!request.header(forwarded_header)) {
    response = co_await peers.receive(std::move(request));
  } else {
    std::string id = restore_forwarded_request(request);
    RoutedRequest routed(*dependencies_, std::move(request));
    try {
      response = co_await routed.from_node(std::move(id));
    } catch (const std::exception& exception) {
      response = routed.refusal(error_of(exception));
    }
  }
  response.idle_time = 2 * PeerLinks::idle_time_max;
  co_return response;
}

Response ClusterRouter::refuse(const Request& request, int status, std::string message) {
  return dependencies_->local.refuse(request, status, std::move(message));
}

}  // namespace airlock::http
