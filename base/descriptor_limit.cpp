#include "base/descriptor_limit.hpp"

#include <sys/resource.h>

#include <algorithm>

namespace airlock {

void raise_descriptor_limit() {
  // A container may allow a billion. Children inherit that, and fakeroot closes each number in
  // turn.
  constexpr rlim_t descriptors_max = 512 * 1024;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::min(limit.rlim_max, descriptors_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace airlock
