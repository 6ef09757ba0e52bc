#pragma once

#include "base/clock.hpp"
#include "images/build/build_plan.hpp"

namespace airlock {

/// What the sandbox that pulls one image is given.
struct PullSettings {
  Variables files;                      ///< skopeo's configuration, by path.
  Json logins = Json::object();         ///< The `auths` of an auth.json.
  std::vector<Destination> registries;  ///< The image's own, and its mirrors.
};

/// Only for the operator does it read the host's logins and settings, and then only the logins for
/// those registries. Throws `invalid_request` for a malformed name.
Task<PullSettings> pull_settings_for(Runtime runtime, std::string reference, RegistryAccess access);

bool is_on_loopback(const Destination& registry);

}  // namespace airlock
