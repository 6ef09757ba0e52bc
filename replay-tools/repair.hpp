#pragma once

#include <set>

#include "base/time.hpp"
#include "events/log/data_directory.hpp"

namespace airlock::replay {

/// A new log with what could be saved of a damaged one.
struct SalvagedLog {
  Path folder;
  std::uint64_t events_kept = 0;
  std::uint64_t events_lost = 0;
  std::uint64_t last_gap = 0;           ///< The last position whose event is not kept.
  std::set<std::string> cut_sandboxes;  ///< Some of their events were readable, but after a gap.
};

/// Empty if the log opens, has all that it acknowledged, and matches all its checksums.
std::optional<std::string> find_log_damage(const DataDirectory& data);

/// Makes a new log in the scratch folder, and changes nothing else. Each chain is kept up to its
/// first missing event, and each event keeps its position. The caller must have claimed `data`.
SalvagedLog salvage_log(const DataDirectory& data);

/// Puts the new log in the place of the damaged one, and returns where that now is, if there was
/// one.
std::optional<Path> install_log(const DataDirectory& data, const SalvagedLog& salvaged,
                                Instant now);

}  // namespace airlock::replay
