#pragma once

#include <cstdint>

namespace airlock {

/// What has passed through a gateway since it opened.
struct Traffic {
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  std::uint64_t open_connections = 0;
  std::uint64_t connections = 0;
  std::uint64_t denied_connections = 0;
};

}  // namespace airlock
