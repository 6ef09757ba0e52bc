#pragma once

#include "http/credentials.hpp"
#include "http/route_pattern.hpp"
#include "http/transport/message.hpp"
#include "http/transport/open_sockets.hpp"
#include "service/core.hpp"

namespace airlock::cluster {
class Node;
}

namespace airlock::http {

class Metrics;
struct Call;

/// Who may use a route.
enum class Access {
  anyone,  ///< No token needed, or the route checks rights itself.
  reader,  ///< Any API token, even an auditor's.
  member,
  administrator,
  operator_only,
  attachment_token,
  socket_token,  ///< An attachment token that the route checks, since it may follow the upgrade.
};

/// Which node of a cluster serves a route.
enum class Routing {
  by_key,  ///< The owner of the sandbox that the route's key leads to. With no key, any node.
  wake,    ///< Like by_key, but first moves the sandbox to a node with room for its VM.
  move,    ///< Like by_key, but the request does not hold up the sandbox's move.
  create,  ///< A node with room.
  build,   ///< The node that runs the build which the key names, or else the tenant's home node.
};

template <class ApiCall>
struct RouteFor {
  std::string method;
  RoutePattern pattern;
  std::function<Task<Response>(const ApiCall&)> serve;
  Access access = Access::member;
  BodyPlan body;
  Routing routing = Routing::by_key;

  /// The parameter, of the path or else of the query, that routing goes by. Unless a route says
  /// otherwise, it is the first in the path that names a sandbox, an operation, a session or a
  /// volume.
  std::string key =
      pattern.first_of({"sandbox_id", "sandbox", "operation_id", "session_id", "volume_id"});

  [[nodiscard]] RouteFor routed(Routing how, const char* by = nullptr) && {
    routing = how;
    if (by != nullptr) key = by;
    return std::move(*this);
  }
};

using Route = RouteFor<Call>;

/// What the routes of one server share besides its core.
struct Site {
  std::string domain;  ///< Guests' ports are served on host names below it.
  OpenSockets sockets;
  const Metrics& metrics;
  cluster::Node* node = nullptr;  ///< Null on a single host.
};

/// One request on its route, once its access has been checked. Each API adds its own conventions.
struct Call {
  const Core& core;
  const Credentials& credentials;
  const Route& route;
  const Request& request;
  PathParameters parameters;
  Caller caller;
  Site& site;
};

}  // namespace airlock::http
