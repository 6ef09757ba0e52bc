#pragma once

#include "http/api.hpp"
#include "http/cluster/relay.hpp"
#include "http/cluster/shared_rates.hpp"
#include "http/cluster/throttled_locator.hpp"

namespace airlock::http {

struct RouterDependencies {
  cluster::Node& node;
  HttpPeers& peers;
  const Core& core;
  const Credentials& credentials;
  Api& local;
  ThrottledLocator throttled_locator{node, peers, core, credentials};
  SharedRates rates{node, peers, core};
};

/// Routes one client request to the node that should serve it. That node checks its rights.
class RoutedRequest {
 public:
  RoutedRequest(RouterDependencies& dependencies, Request request);

  /// Serves a request that came straight from a client, or forwards it to another node.
  Task<Response> from_client();
  /// Serves a forwarded request, or refuses it if another node owns `id`. Never forwards it.
  Task<Response> from_node(std::string id);

  [[nodiscard]] Response refusal(const Error& error) const {
    return router_refusal(match_.dialect, error, request_id_);
  }

 private:
  using OwnerLocation = cluster::Node::OwnerLocation;

  [[nodiscard]] bool is_for_envd() const;
  Task<void> identify_caller();
  [[nodiscard]] std::string acting_tenant() const;
  /// Whether the request has a valid token for `id`, even one with too few rights.
  [[nodiscard]] bool is_vouched_for(const std::string& id) const;

  Task<OwnerLocation> settle(std::string id, bool afresh);
  Task<Response> to_owner(std::string id);
  Task<Response> serve_here(OwnerLocation location);
  Task<Relay::Delivery> send_to(cluster::Member node, std::string id = {});

  /// Creates and builds, which have no owner yet. Defined in placing.cpp.
  struct PlacementRequest;
  Task<Response> create();
  Task<PlacementRequest> read_placement_request() const;
  Task<Response> place(PlacementRequest placement_request);
  Task<Relay::Delivery> create_on(std::optional<cluster::Member> other);
  Task<Response> build();

  RouterDependencies& dependencies_;
  Request request_;
  Match match_;
  std::string id_;  ///< The id that decides which node serves the request.
  std::string request_id_;
  std::optional<Caller> caller_;
  Relay relay_{dependencies_.peers, request_, match_, request_id_};
};

}  // namespace airlock::http
