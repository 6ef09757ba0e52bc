#pragma once

#include "cluster/node.hpp"
#include "http/api.hpp"
#include "http/cluster/http_peers.hpp"

namespace airlock::http {

struct RouterDependencies;

/// Lets any node answer any request: it has `local` serve those that belong here, and passes the
/// others on. It also receives what other nodes send. All of its arguments outlive it.
class ClusterRouter final : public Handler {
 public:
  /// Gives `local` the node, for the routes that are about the cluster.
  ClusterRouter(cluster::Node& node, HttpPeers& peers, Core& core, const Credentials& credentials,
                Api& local);
  ~ClusterRouter() override;

  [[nodiscard]] BodyPlan plan_body(const Request& head) const override;
  [[nodiscard]] std::string tenant_of(const Request& head) const override;
  Task<Response> handle(Request request) override;
  Response refuse(const Request& request, int status, std::string message) override;

 private:
  Task<Response> receive(Request request);

  std::unique_ptr<RouterDependencies> dependencies_;
};

}  // namespace airlock::http
