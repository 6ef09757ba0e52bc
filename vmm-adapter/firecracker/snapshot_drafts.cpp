#include "vmm-adapter/firecracker/snapshot_drafts.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include "events/store/disk_reserve.hpp"
#include "vmm-adapter/firecracker/requests.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock::firecracker {
namespace {

constexpr std::int64_t state_mib_max = 16;

void allocate(const File& file, std::int64_t mib) {
  if (fallocate(file.descriptor(), 0, 0, mib << 20) != 0 && errno != EOPNOTSUPP) {
    throw_system_failure("reserve room for a memory image");
  }
}

// Copied and not renamed: the copy is sparse, and Firecracker has never had it open.
void copy_draft(const Path& draft, const Path& to, std::int64_t mib_max) {
  const File source = open_untrusted(draft);
  if (std::cmp_greater(source.size(), mib_max << 20)) {
    throw Failure(Errc::operation_failed, "Firecracker's snapshot is larger than it can be");
  }
  copy_without_zeroes(source, to);
}

}  // namespace

File reserve_drafts(const Path& folder) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  remove_drafts(folder);
  const std::int64_t mib = read_manifest(folder).size.memory_mib;
  if (const std::int64_t needed = 2 * (mib + disk_floor_mib); free_disk_mib(folder) < needed) {
    throw Failure(
        Errc::capacity_unavailable,
        fmt::format("saving the guest's memory needs {} MiB free on the host's disk", needed));
  }
  const File draft(folder / memory_draft, O_WRONLY | O_CREAT | O_EXCL);
  struct stat workshop{};
  if (stat((folder / machine_file::workshop).c_str(), &workshop) != 0 ||
      fchown(draft.descriptor(), workshop.st_uid, workshop.st_gid) != 0) {
    throw_system_failure("hand a draft to Firecracker");
  }
  allocate(draft, mib);
  File ballast(folder, O_WRONLY | O_TMPFILE);
  allocate(ballast, mib);
  return ballast;
}

void publish_drafts(const Path& folder) {
  // An image that is there already holds the same, since the guest has not run since.
  if (has_memory_image(folder)) return;
  discard_memory_image(folder);
  copy_draft(folder / state_draft, folder / machine_file::state, state_mib_max);
  copy_draft(folder / memory_draft, folder / machine_file::memory,
             read_manifest(folder).size.memory_mib);
  publish_memory_image(folder, RamLayout::flat);
}

void remove_drafts(const Path& folder) {
  std::filesystem::remove(folder / state_draft);
  std::filesystem::remove(folder / memory_draft);
}

}  // namespace airlock::firecracker
