#pragma once

#include "actors/runners/services.hpp"

/// Helpers that DiskWatch and MemoryWatch share.
namespace airlock {

/// Queues the operations on the sandbox, and only warns if it cannot. A build's sandbox is killed
/// instead, so that its build fails with the reason and does not hang.
Task<void> impose(const Services& services, Sandbox sandbox, std::vector<OperationKind> kinds,
                  Reason reason);

/// Whether an imposed operation has just failed, so that another should wait.
bool rests_after_failure(const Sandbox& sandbox, Instant now);

/// How long until the next look, if `room_mib` is left and the last look took `worked`.
Duration time_to_next_look(std::int64_t room_mib, Duration worked);

inline constexpr Duration watch_interval_min{50};

}  // namespace airlock
