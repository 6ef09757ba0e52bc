#pragma once

#include <optional>
#include <string>
#include <vector>

namespace airlock {

/// What the operator chooses for all sandboxes.
struct EgressSettings {
  bool allows_by_default = false;           ///< For a sandbox and template with no policy.
  std::vector<std::string> private_ranges;  ///< Reserved addresses that a policy may allow.
  std::vector<std::string> reserved;        ///< More addresses and ranges that none may.
  /// Unless it is empty, no policy reaches more than these destinations. `none` stands for no
  /// destination.
  std::vector<std::string> ceiling;
  std::string proxy;       ///< The URL of an HTTP proxy to dial through.
  int bandwidth_mbit = 0;  ///< The most for each guest in each direction. 0: no limit.
};

}  // namespace airlock
