#pragma once

#include <cstdint>

/// What the server and the library that QEMU preloads (helper/private_memory.cpp) agree on.
namespace airlock::jail {

/// QEMU is told to map this. There is no such folder, so without the library it fails, and cannot
/// write to the file that other VMs map.
inline constexpr const char* private_memory_path = "private/memory";

/// QEMU inherits the file of changed pages, or an empty one. The library reads it, and leaves a
/// userfaultfd in its place if Linux can track writes with one.
inline constexpr int changes_descriptor = 5;

/// A file of changed pages is a series of these, each followed by its bytes.
struct ChangedRun {
  std::uint64_t offset;
  std::uint64_t length;
};

}  // namespace airlock::jail
