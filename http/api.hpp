#pragma once

#include "http/e2b/envd.hpp"
#include "http/route_table.hpp"

namespace airlock::http {

/// The entry point of every request that this node serves, in either API. It finds the route,
/// checks access, and turns whatever is thrown into an error response.
class Api final : public Handler {
 public:
  Api(const Core& core, const Credentials& credentials, std::string domain, const Metrics& metrics)
      : core_(core),
        credentials_(credentials),
        site_{std::move(domain), OpenSockets(core.runtime()), metrics},
        envd_(core, credentials) {}

  [[nodiscard]] Site& site() { return site_; }

  [[nodiscard]] BodyPlan plan_body(const Request& head) const override;
  [[nodiscard]] std::string tenant_of(const Request& head) const override;
  Task<Response> handle(Request request) override;
  Response refuse(const Request& request, int status, std::string message) override;

 private:
  Task<Response> serve_route(const Request& request, const Match& match, Served& served);
  [[nodiscard]] Caller authenticate(const Request& request, const Match& match) const;

  /// Serves a request for a guest's port or agent. It may change `match.dialect`.
  Task<Response> serve_guest(const Request& request, Match& match, Served& served) const;

  const Core& core_;
  const Credentials& credentials_;
  Site site_;
  e2b::Envd envd_;
};

}  // namespace airlock::http
