#pragma once

#include "base/clock.hpp"
#include "images/build/build_plan.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

/// What a guest boots from.
struct BootParts {
  Path kernel;  ///< Both are folders in the ImageCache.
  Path initramfs;
  std::vector<Path> layers;  ///< The root filesystem's layer files, lowest first.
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

/// Makes a base snapshot: boots a guest in the empty `folder`, warms it up, starts its services,
/// and leaves its disk and memory image there. The boot parts are removed, so that a cache on
/// another filesystem holds each only once. `lock` is that of ImageCache::Builder.
Task<void> make_base_snapshot(Runtime runtime, Vmm& vmm, BaseSnapshotPlan plan, Path folder,
                              int lock);

/// The error for a guest whose agent did not answer in time.
Error boot_timed_out(Duration timeout);

}  // namespace airlock
