#pragma once

#include <memory>

namespace airlock {

template <auto Free>
struct Freeing {
  void operator()(auto* object) const { Free(object); }
};

/// Owns an object of a C library, which `Free` releases.
template <class T, auto Free>
using Owned = std::unique_ptr<T, Freeing<Free>>;

}  // namespace airlock
