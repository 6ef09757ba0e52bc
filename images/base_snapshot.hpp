#pragma once

#include "base/clock.hpp"
#include "images/build/build_plan.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

/// What a guest boots from.
struct BootParts {
  Path kernel;  ///< These two are the folders of built parts.
  Path initramfs;
  std::vector<Path> layers;  ///< The files of its root, lowest first.
};

/// Links into `folder` those of the parts' files that it lacks. It may wait for the disk.
void link_boot_parts(const BootParts& parts, const Path& folder);

struct BaseSnapshotPlan {
  BootParts parts;
  MachineSize size;
  std::string user;
  Duration boot_timeout;
  std::vector<TemplateService> services;
};

/// Boots a guest in the empty `folder`, warms it up, starts its services, and leaves its disk and
/// memory image there. The parts are left out, so that a cache on another filesystem holds each
/// only once.
Task<void> make_base_snapshot(Runtime runtime, Vmm& vmm, BaseSnapshotPlan plan, Path folder,
                              int lock);

/// The error for a guest whose agent did not answer in time.
Error boot_timed_out(Duration timeout);

}  // namespace airlock
