#pragma once

#include <sys/types.h>

#include <array>
#include <optional>

#include "guest/agent/invocation.hpp"
#include "guest/agent/posix.hpp"

namespace airlock::guest {

/// Starts a process in `cgroup`, with `standard_streams` as its descriptors 0 to 2.
/// If they are a terminal, it becomes the controlling one.
///
/// It does not wait for the exec, since the child can be stopped, or wait long for memory or a
/// file system. `outcome` is the writing end of a pipe, which the caller then closes.
pid_t spawn(Invocation invocation, std::array<int, 3> standard_streams, const Descriptor& cgroup,
            const Descriptor& outcome);

/// Why the program did not start, if so. Blocks until the child has exec'd, failed or died.
std::optional<protocol::Refusal> read_spawn_failure(const Descriptor& outcome);

}  // namespace airlock::guest
