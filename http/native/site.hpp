#pragma once

#include "http/metrics.hpp"
#include "http/transport/open_sockets.hpp"

namespace airlock::cluster {
class Node;
}  // namespace airlock::cluster

namespace airlock::http::native {

/// What the routes of one server share besides its core.
struct Site {
  std::string domain;  ///< Guests' ports are served on host names below it.
  OpenSockets sockets;
  const Metrics& metrics;
  cluster::Node* node = nullptr;  ///< Null on a single host.
};

}  // namespace airlock::http::native
