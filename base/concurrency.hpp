#pragma once

#include "base/async.hpp"

namespace airlock {

/// Runs and awaits `task`. If the caller is cancelled, the task runs on in the background.
Task<void> detached(Task<void> task);

/// Calls `work` with each index below `count`, at most `lanes` concurrently. After a failure it
/// starts no more calls, waits for those that are running, and throws the first error.
Task<void> for_each_concurrently(std::size_t count, std::size_t lanes,
                                 std::function<Task<void>(std::size_t)> work);

}  // namespace airlock
