#pragma once

#include "base/clock.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock {

/// For a VMM that has closed its sockets: waits for its end, and kills it if that does not come.
Task<std::optional<int>> await_exit(Runtime runtime, const Process& process);

/// Says how a VMM ended, with the last that it wrote to its log.
Task<Reason> reason_for_exit(Runtime runtime, Path folder, std::string vmm,
                             std::optional<int> status);

}  // namespace airlock
