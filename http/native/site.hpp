#pragma once

#include "http/metrics.hpp"
#include "http/open_sockets.hpp"

namespace airlock::http::native {

/// What the routes of one server share besides its core.
struct Site {
  std::string domain;  ///< Guests' ports are served on host names below it.
  OpenSockets sockets;
  const Metrics& metrics;
};

}  // namespace airlock::http::native
