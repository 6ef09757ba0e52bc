#pragma once

#include "vmm-adapter/jail/plan.hpp"
#include "vmm-adapter/process.hpp"

/// Changes a jail whose VMM has started already, for spares. Needs root; may wait for the disk.
namespace airlock {

/// Bind-mounts `files` of `folder` into the jail's root, which must be writable. Needs Linux 5.12.
void bind_into(const Process& vmm, const Path& folder, const std::vector<jail::Bind>& files);

/// Lowers RLIMIT_FSIZE. `user` is the VMM's user and group.
void limit_file_size(const Process& vmm, unsigned user, std::uint64_t bytes_max);

}  // namespace airlock
