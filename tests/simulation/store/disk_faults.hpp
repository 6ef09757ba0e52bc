#pragma once

#include <cstddef>

/// Makes this program's calls that change files fail, by standing in for the C library's.
namespace airlock::simulation {

enum class DiskFault {
  one_call,   ///< As on a disk that is full for a moment.
  all_calls,  ///< Nothing more takes effect, as after a crash.
};

/// The fault begins after this many calls.
void arm_disk_fault(DiskFault fault, std::size_t calls);
/// Returns whether it has struck.
bool disarm_disk_fault();

}  // namespace airlock::simulation
