#pragma once

#include "base/files.hpp"
#include "events/output.hpp"

namespace airlock::replay {

struct OutputCheck {
  std::optional<std::string> fault;  ///< Completes "its output …".
  std::uint64_t first_offset = 0;    ///< Above zero if the oldest output has been dropped.
};

/// Checks the output in a session's `folder` against what its exit recorded.
OutputCheck check_output(const Path& folder, const OutputSummary& recorded);

/// How much output there is so far, for a session that has not exited.
std::uint64_t stored_length(const Path& folder);

}  // namespace airlock::replay
