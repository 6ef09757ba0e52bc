#pragma once

#include "http/e2b/call.hpp"

namespace airlock::http::e2b {

/// To E2B a snapshot is a template. This finds the one that `name` stands for, by id or by the
/// name that it was given. A template with that name goes first.
Task<std::optional<Snapshot>> find_snapshot(const Call& call, std::string name);

}  // namespace airlock::http::e2b
