#pragma once

#include "base/json.hpp"

namespace CLI {
class App;
}

namespace airlock::cli {

/// What a new sandbox, or a build's steps, may reach.
struct NetworkFlags {
  bool internet = false;
  std::vector<std::string> allow;
  std::optional<int> bandwidth_mbit;
  std::vector<std::string> secrets;

  bool operator==(const NetworkFlags&) const = default;
};

void add_network_flags(CLI::App& command, NetworkFlags& flags);

/// The fields `network_policy` and `secrets` of a request. Throws if a flag is malformed.
Json network_fields(const NetworkFlags& flags);

}  // namespace airlock::cli
