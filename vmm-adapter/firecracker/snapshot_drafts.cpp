#include "vmm-adapter/firecracker/snapshot_drafts.hpp"

#include <sys/stat.h>

#include "vmm-adapter/jail/plan.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/process_memory.hpp"

namespace airlock::firecracker {
namespace {

constexpr std::uint64_t state_bytes_max = 16 * 1024 * 1024;
constexpr const char* state_draft = "state";
constexpr const char* memory_draft = "memory";

std::uint64_t memory_bytes_of(const Path& folder) {
  return std::uint64_t{1024} * 1024 * read_manifest(folder).size.memory_mib;
}

}  // namespace

std::optional<Drafts> Drafts::in_memory(const Path& folder, int pid) {
  const Path root = "/proc/" + std::to_string(pid) + "/root";
  std::error_code closed;
  if (equivalent(root, "/", closed) ||
      !is_directory(symlink_status(root / jail::drafts_folder, closed))) {
    return std::nullopt;
  }
  return Drafts(folder, root / jail::drafts_folder, jail::drafts_folder, true);
}

Drafts Drafts::on_disk(const Path& folder, bool may_be_diff) {
  return {folder, folder / machine_file::vmm_scratch, machine_file::vmm_scratch, may_be_diff};
}

void Drafts::prepare() {
  remove();
  if (for_firecracker_ == jail::drafts_folder) return;
  // A diff file shows its changed pages only as the parts that are not holes.
  is_diff_ = is_diff_ && storage::shows_written_pages(folder_);
  storage::require_room(File(folder_, O_RDONLY), memory_bytes_of(folder_));
}

FirecrackerRequest Drafts::request() const {
  return {"PUT",
          "/snapshot/create",
          {{"snapshot_type", is_diff_ ? "Diff" : "Full"},
           {"snapshot_path", for_firecracker_ / state_draft},
           {"mem_file_path", for_firecracker_ / memory_draft}}};
}

MachineDump Drafts::open() const {
  MachineDump dump{open_untrusted(for_server_ / state_draft),
                   storage::Changes{open_untrusted(for_server_ / memory_draft)}};
  const std::uint64_t bytes = memory_bytes_of(folder_);
  storage::Changes& memory = *dump.memory;
  memory.ranges = is_diff_ ? storage::data_ranges(memory.draft)
                           : storage::PageRanges{{0, bytes / storage::page_bytes}};
  if (dump.state.size() > state_bytes_max || memory.draft.size() != bytes ||
      (!memory.ranges.empty() && memory.ranges.back().end() > bytes / storage::page_bytes)) {
    throw Failure(Errc::operation_failed, "Firecracker's snapshot does not have the right size");
  }
  return dump;
}

void Drafts::remove() const {
  std::error_code gone_with_its_process;
  std::filesystem::remove(for_server_ / state_draft, gone_with_its_process);
  std::filesystem::remove(for_server_ / memory_draft, gone_with_its_process);
}

// Firecracker maps anonymous memory over freed pages, leaving gaps in its mapping of the file.
storage::PageRanges freed_pages(const Path& folder, int pid) try {
  storage::PageRanges freed;
  const std::vector<RamMapping> parts = mappings_of(pid, folder / machine_file::memory);
  for (std::size_t next = 1; next < parts.size(); ++next) {
    const RamMapping& before = parts[next - 1];
    // A large guest has two regions, which lie anywhere.
    if (before.address != parts[next].address) continue;
    const RamMapping gap{{before.pages.end(), parts[next].pages.first - before.pages.end()},
                         before.address};
    const auto is_empty = [](std::uint64_t /*page*/, PageState state) {
      return !state.is_present() && !state.is_swapped();
    };
    for (const storage::PageRange& range : find_pages(pid, gap, is_empty)) append(freed, range);
  }
  return freed;
} catch (const Failure&) {
  return {};  // The image then keeps the freed pages' old bytes, which is harmless.
}

}  // namespace airlock::firecracker
