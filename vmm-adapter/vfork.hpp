#pragma once

#include <functional>

namespace airlock {

/// Runs `child` in a new process that borrows the caller's memory, with all signals blocked, and
/// returns once it has called exec or has returned. `child` may only make system calls.
///
/// `flags` are further CLONE_… flags, and `cgroup` is as in ProcessSpec. Returns the pid and sets
/// `pidfd`, or returns -1 and sets errno.
int vfork_with(int flags, int cgroup, int& pidfd, std::function<void()> child);

}  // namespace airlock
