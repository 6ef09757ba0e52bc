#pragma once

#include "http/api.hpp"
#include "http/cluster/relay.hpp"
#include "http/cluster/shared_rates.hpp"
#include "http/cluster/stranger_locator.hpp"

namespace airlock::http {

/// What all routed requests of a node share.
struct RouterDependencies {
  cluster::Node& node;
  HttpPeers& peers;
  const Core& core;
  const Credentials& credentials;
  Api& local;
  StrangerLocator strangers{node, peers, core, credentials};
  SharedRates rates{node, peers, core};
};

/// One request of a client, until its answer begins. Whoever serves it checks its rights.
class RoutedRequest {
 public:
  RoutedRequest(RouterDependencies& dependencies, Request request);

  /// Serves it here, or passes it on.
  Task<Response> from_client();
  /// Serves it here if this node has `id`, and never passes it on.
  Task<Response> from_node(std::string id);

  [[nodiscard]] Response refusal(const Error& error) const {
    return router_refusal(match_.dialect, error, request_id_);
  }

 private:
  using OwnerLocation = cluster::Node::OwnerLocation;

  [[nodiscard]] bool is_for_envd() const;
  Task<void> identify_caller();
  [[nodiscard]] std::string acting_tenant() const;
  /// Whether it has a token for `id`, be that short of the right that it needs.
  [[nodiscard]] bool is_vouched_for(const std::string& id) const;

  Task<OwnerLocation> settle(std::string id, bool afresh);
  Task<Response> to_owner(std::string id);
  Task<Response> serve_here(OwnerLocation location);
  Task<Relay::Delivery> send_to(cluster::Member node, std::string id = {});

  /// These are in placing.cpp.
  struct PlacementRequest;
  Task<Response> create();
  Task<PlacementRequest> read_placement_request() const;
  Task<Response> place(PlacementRequest placement_request);
  Task<Relay::Delivery> create_on(std::optional<cluster::Member> other);
  Task<Response> build();

  RouterDependencies& dependencies_;
  Request request_;
  Match match_;
  std::string id_;  ///< What routing goes by.
  std::string request_id_;
  std::optional<Caller> caller_;
  Relay relay_{dependencies_.peers, request_, match_, request_id_};
};

}  // namespace airlock::http
