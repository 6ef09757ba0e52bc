#pragma once

#include "actors/runners/capacity/capacity.hpp"
#include "vmm-adapter/link/guest.hpp"

namespace airlock {

/// A VM that has booted a copy of a sandbox's disk, so that the host never parses a guest's
/// filesystem. It runs only the agent, has no network, and is in no log.
struct Viewer {
  std::string tenant;
  std::string user;  ///< The template's.
  std::shared_ptr<Guest> guest;
  std::optional<Error> error;
  Instant used_at;
};

/// Boots viewers, and keeps each for a while, since reads come in runs.
class Viewers {
 public:
  Viewers(const Services& services, Capacity& capacity)
      : services_(services), capacity_(capacity), changed_(services.runtime.io) {}

  /// Shows the step, or else the disk of a sandbox that does not run. It stays while it is held.
  Task<std::shared_ptr<Viewer>> open(Sandbox sandbox, std::optional<std::uint64_t> step);

 private:
  struct Source {
    std::string key;
    Sandbox sandbox;
    std::optional<Snapshot> image;
  };

  Task<void> keep(Source source, std::shared_ptr<Viewer> viewer);
  Task<void> copy_disk(const Source& source, Path folder) const;
  [[nodiscard]] bool is_spent(const std::shared_ptr<Viewer>& viewer, bool is_gone) const;
  void require_place_for(const std::string& tenant) const;

  const Services& services_;
  Capacity& capacity_;
  std::map<std::string, std::weak_ptr<Viewer>> viewers_;  ///< By what they show.
  std::uint64_t booted_ = 0;
  Condition changed_;
};

}  // namespace airlock
