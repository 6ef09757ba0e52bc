#pragma once

#include "http/dialect.hpp"
#include "http/ports/port_address.hpp"
#include "http/route.hpp"

namespace airlock::http {

/// Where a route's pattern starts. The native API also takes `/api` in front of its paths.
enum class Mount { native_v1, native_root, e2b };

struct MountedRoute {
  Mount mount;
  Route route;
};

/// Every route of both APIs. The first that matches serves.
const std::vector<MountedRoute>& route_table();

/// What a request's head says about who must serve it, and how.
struct Match {
  enum class Target {
    route,       ///< An API route. `route` is null if none matches.
    port,        ///< A server in a guest, at `address`.
    envd,        ///< E2B's agent in the guest at `address`, which this server stands in for.
    signed_url,  ///< Like envd, but only the signature identifies the sandbox.
  };

  Target target = Target::route;
  Dialect dialect = Dialect::management;
  const Route* route = nullptr;
  PathParameters parameters;
  Access access = Access::reader;  ///< Of the route, or else of one that has the path.
  std::string methods;             ///< With no route: those that the native API has for the path.
  PortAddress address;

  [[nodiscard]] Routing routing() const {
    return route != nullptr ? route->routing : Routing::by_key;
  }

  /// The id that routing goes by, as the core spells it. Empty if there is none or it is malformed,
  /// which any node can refuse.
  [[nodiscard]] std::string routing_id(const Request& request) const;

  /// The API token that the request shows, or nothing.
  [[nodiscard]] std::string api_token(const Request& request) const;
};

/// `domain` is the one below which guests' ports have host names.
Match match_request(const Request& request, std::string_view domain);

}  // namespace airlock::http
