#include "guest/agent/wiping.hpp"

#include <malloc.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <new>

// The C++ library's `operator new` calls malloc().
void operator delete(void* block) noexcept {
  if (block != nullptr) explicit_bzero(block, malloc_usable_size(block));
  std::free(block);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }

namespace airlock::guest {

[[gnu::noinline]] void wipe_stack() {
  std::array<char, 32 * 1024> below;
  explicit_bzero(below.data(), below.size());
}

}  // namespace airlock::guest
