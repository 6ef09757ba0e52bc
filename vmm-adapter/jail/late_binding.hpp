#pragma once

#include "vmm-adapter/jail/plan.hpp"
#include "vmm-adapter/process.hpp"

/// What a jail gets after its VMM has started. It takes root, and may wait for the disk.
namespace airlock {

/// Shows files of `folder` at the top of the jail's root, which must be writable. Needs Linux 5.12.
void bind_into(const Process& vmm, const Path& folder, const std::vector<jail::Bind>& files);

/// Lowers RLIMIT_FSIZE. `user` is the VMM's user and group.
void limit_file_size(const Process& vmm, unsigned user, std::uint64_t bytes_max);

}  // namespace airlock
