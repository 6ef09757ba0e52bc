#include "vmm-adapter/qemu/changed_pages.hpp"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "storage/memory_cache.hpp"
#include "vmm-adapter/jail/private_memory.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {

using storage::page_bytes;

std::optional<ChangedPages> ChangedPages::of(const Process& vmm, const Path& folder) try {
  const Path flat = folder / machine_file::memory;
  const std::vector<RamMapping> mappings = mappings_of(vmm.pid(), flat);
  if (mappings.size() != 1 || mappings[0].pages.count * page_bytes != File(flat, O_RDONLY).size()) {
    return std::nullopt;
  }
  ChangedPages pages(vmm, folder, mappings[0]);
  // If the process has ended, its pid may have been reused, and the mappings be another's.
  if (vmm.has_ended()) return std::nullopt;
  return pages;
} catch (const Failure&) {
  return std::nullopt;
}

// The RAM is registered this late because Linux does no fault-around in a registered range.
ChangedPages::ChangedPages(const Process& vmm, Path folder, RamMapping ram)
    : pid_(vmm.pid()),
      folder_(std::move(folder)),
      ram_(ram),
      address_space_("/proc/" + std::to_string(pid_) + "/mem", O_RDONLY),
      userfaultfd_(static_cast<int>(
          syscall(SYS_pidfd_getfd, vmm.descriptor(), jail::changes_descriptor, 0))) {
  std::error_code none;
  const Path kind = read_symlink(Path("/proc/self/fd") / std::to_string(userfaultfd_.get()), none);
  uffdio_register request{.range = {ram.address, ram.pages.count * page_bytes},
                          .mode = UFFDIO_REGISTER_MODE_WP};
  if (kind != "anon_inode:[userfaultfd]" ||
      ioctl(userfaultfd_.get(), UFFDIO_REGISTER, &request) != 0) {
    userfaultfd_ = {};
  }
}

// A page that cannot be protected is only copied again the next time.
void ChangedPages::protect(const storage::PageRanges& pages) {
  if (!userfaultfd_) return;
  for (const auto& [first, count] : pages) {
    uffdio_writeprotect request{.range = {ram_.address + first * page_bytes, count * page_bytes},
                                .mode = UFFDIO_WRITEPROTECT_MODE_WP};
    ioctl(userfaultfd_.get(), UFFDIO_WRITEPROTECT, &request);
  }
}

storage::Changes ChangedPages::copy(const storage::PageTable& stored, bool is_last) {
  const bool knows_last = is_last && !was_own_.empty();
  was_own_.resize(ram_.pages.count);
  storage::PageRanges unprotected;
  storage::Changes changes{storage::make_draft(folder_)};
  changes.ranges = find_pages(pid_, ram_, [&](std::uint64_t page, PageState state) {
    const bool was_own = was_own_[page];
    was_own_[page] = state.is_own();
    if (!state.is_own()) return was_own;
    if (!state.is_write_protected()) append(unprotected, {page, 1});
    return !(knows_last && was_own && state.is_present() && state.is_write_protected());
  });
  if (!knows_last) changes.ranges = union_of(changes.ranges, stale_memory_pages(folder_, stored));
  protect(unprotected);

  changes.draft.resize(ram_.pages.count * page_bytes);
  storage::require_room(changes.draft, pages_in(changes.ranges) * page_bytes);
  std::string buffer;
  for_each_batch(changes.ranges, [&](storage::PageRange batch) {
    const storage::PageRange there{ram_.address / page_bytes + batch.first, batch.count};
    changes.draft.write_at(batch.first * page_bytes, read_pages(address_space_, there, buffer));
  });
  return changes;
}

File make_overlay(const Path& folder, const storage::PageTable& memory,
                  const storage::PageRanges& pages) {
  const Descriptor in_memory(memfd_create("overlay", MFD_CLOEXEC));
  if (!in_memory) throw_system_failure("hold a guest's changed pages");
  File overlay("/proc/self/fd/" + std::to_string(in_memory.get()), O_RDWR);
  storage::PackReader packs(folder);
  std::uint64_t size = 0;
  for_each_run(packs, memory, pages, [&](storage::PageRun run) {
    const jail::ChangedRun header{run.range.first * page_bytes, run.range.count * page_bytes};
    overlay.write_at(size, storage::bytes_of<jail::ChangedRun>({&header, 1}));
    if (run.id != storage::zero_page) {
      overlay.write_at(size + sizeof header, packs.read(run.id, run.range.count));
    }
    size += sizeof header + header.length;
  });
  overlay.resize(size);
  return overlay;
}

}  // namespace airlock
