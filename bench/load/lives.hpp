#pragma once

#include "base/json.hpp"
#include "bench/load/client.hpp"

namespace airlock::bench {

struct LoadPlan {
  asio::ip::tcp::endpoint server;
  std::string token;
  std::size_t clients = 256;
  double seconds = 10;
  std::uint64_t count = UINT64_MAX;
  /// Lives that begin each second, whether or not earlier ones have ended. A refused create then
  /// ends its life. With 0, each client begins a life when its last one has ended.
  double rate = 0;
  bool suspends = false;  ///< In place of the command and the delete.
  std::string sandbox;    ///< If set, a life is only a command, in this sandbox.
};

struct LoadOutcome {
  Json figures;
  std::vector<std::string> accepted;  ///< The sandbox of each create that was answered with 202.
};

/// Runs on the calling thread, for the plan's time and a bounded wait for the last lives.
LoadOutcome run_lives(const LoadPlan& plan);

}  // namespace airlock::bench
