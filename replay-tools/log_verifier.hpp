#pragma once

#include "replay-tools/archive.hpp"

namespace airlock::replay {

struct LogReport {
  /// A sentence that names the first bad event. The counts then go only as far as the check did.
  std::optional<std::string> fault;
  bool is_in_output = false;  ///< The fault is in stored output, not in an event.
  std::uint64_t events = 0;
  std::uint64_t events_removed = 0;
  std::uint64_t chains = 0;
  std::uint64_t outputs = 0;
  std::uint64_t outputs_shortened = 0;  ///< Of those: the ones whose oldest part has been dropped.
  std::uint64_t outputs_expired = 0;
  std::uint64_t citations = 0;
  std::uint64_t citations_of_removed = 0;  ///< The parent's chain is no longer in the log.
};

/// Checks every hash, index entry, head, citation of a parent and digest of output.
/// The archive's store may not change meanwhile.
LogReport verify_log(const Archive& archive);

}  // namespace airlock::replay
