#pragma once

#include <cstddef>

namespace airlock::guest {

/// Counts the bytes that all commands together make the agent hold for one purpose.
struct MemoryBudget {
  std::size_t limit = 0;
  std::size_t used = 0;
  bool is_spent() const { return used >= limit; }
};

}  // namespace airlock::guest
