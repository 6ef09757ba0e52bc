#pragma once

#include "base/error.hpp"

namespace airlock::cluster {

inline constexpr const char* wrong_settings_reason = "wrong_cluster_settings";

/// For what only the operator can mend, so that a service manager does not restart the server.
inline Failure wrong_settings(std::string advice) {
  return {Errc::conflict, std::move(advice), {{"reason", wrong_settings_reason}}};
}

}  // namespace airlock::cluster
