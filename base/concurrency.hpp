#pragma once

#include "base/async.hpp"

namespace airlock {

/// Cancelling the caller ends only its wait.
Task<void> detached(Task<void> task);

/// Calls `work` with each index below `count`, `lanes` at a time. After a failure it begins no
/// more, and throws that once the rest have ended.
Task<void> in_lanes(std::size_t count, std::size_t lanes,
                    std::function<Task<void>(std::size_t)> work);

}  // namespace airlock
