#pragma once

#include "http/native/call.hpp"
#include "http/native/site.hpp"
#include "http/ports/port_address.hpp"

namespace airlock::http::native {

/// Every route under /v1.
std::vector<Route> versioned_routes();
std::vector<Route> unversioned_routes();

/// SPACE's API: finds a request's route, checks its token, and wraps whatever is thrown.
class Api final : public Handler {
 public:
  Api(const Core& core, Credentials credentials, std::string domain, const Metrics& metrics)
      : core_(core),
        credentials_(std::move(credentials)),
        site_(new Site{std::move(domain), OpenSockets(core.runtime()), metrics}) {}

  /// Makes the server a part of a cluster. The node outlives it.
  void set_node(cluster::Node& node) { site_->node = &node; }

  /// Tells the clients of WebSockets that the server restarts.
  Task<void> close_sockets() { return site_->sockets.close_all(); }

  [[nodiscard]] BodyPlan plan_body(const Request& head) const override;
  Task<Response> handle(Request request) override;
  Response refuse(const Request& request, int status, std::string message) override;

 private:
  struct Match {
    const Route* route = nullptr;
    PathParameters parameters;
    std::string methods;              ///< All that the path has.
    Access access = Access::reader;   ///< Of the route, or else of one that has the path.
    std::optional<PortAddress> port;  ///< If set, the request is for a guest and not for a route.
  };

  [[nodiscard]] Match match(const Request& request) const;
  Task<Response> dispatch(const Request& request, const Match& match, Served& served) const;
  [[nodiscard]] Caller authenticate(const Request& request, const Match& match) const;

  const Core& core_;
  Credentials credentials_;
  std::unique_ptr<Site> site_;
  std::vector<Route> versioned_ = versioned_routes();
  std::vector<Route> unversioned_ = unversioned_routes();
};

}  // namespace airlock::http::native
