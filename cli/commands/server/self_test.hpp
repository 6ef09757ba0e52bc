#pragma once

#include <functional>

#include "base/time.hpp"
#include "server/endpoint.hpp"

namespace airlock::cli {

/// Called for each step that passes, with its name, its time, and what was checked after it.
using SelfTestListener =
    std::function<void(std::string_view step, Duration time, std::string_view checked)>;

/// Takes a sandbox through create, checkpoint, fork, suspend, wake and rollback, and checks its
/// disk and memory after each. Throws a Failure that names the step, or Stopped.
///
/// The server must be a temporary one, since all of its sandboxes are deleted at the end.
void run_self_test(const Endpoint& server, const SelfTestListener& passed);

}  // namespace airlock::cli
