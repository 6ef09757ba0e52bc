#include "vmm-adapter/rollback.hpp"

#include "storage/flat_file.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {

FolderRollback::FolderRollback(Runtime runtime, Path draft, Path folder)
    : runtime_(std::move(runtime)), draft_(std::move(draft)), folder_(std::move(folder)) {
  const Path own = draft_ / machine_file::disk;
  if (exists(own)) {
    const Path copy = own.string() + ".new";
    copy_sparse_file(own, copy);
    rename(copy, own);
  } else {
    disk_ = storage::read_record(draft_ / storage::image_file).value().disk;
    prepare_disk();
  }
  if (!differing_) sync_path(own);
}

void FolderRollback::prepare_disk() {
  const Path own = draft_ / machine_file::disk;
  const std::optional<File> live = File::open_if_present(folder_ / machine_file::disk, O_RDWR);
  if (!live || live->size() != disk_.pages * storage::page_bytes) {
    storage::restore_file(own, draft_, disk_);
    return;
  }
  // The VMM is paused, but not trusted to stay so.
  const std::optional<storage::ChangeTime> changed_at = storage::settled_change_time(*live);
  const auto has_stood_still = [&] { return storage::change_time(*live) == changed_at; };
  // With reflinks even an overwrite takes new blocks and can fail, so a copy is patched now.
  if (const File copy(own, O_RDWR | O_CREAT | O_EXCL); storage::reflink_file(*live, copy)) {
    // The live disk's pages are likely to be cached, and the copy's are not.
    storage::PageRanges differing = differing_pages(*live, draft_, disk_, storage::BlockMap(*live));
    if (!has_stood_still()) differing = differing_pages(copy, draft_, disk_);
    return restore_pages(copy, draft_, disk_, differing);
  }
  std::filesystem::remove(own);
  if (hard_link_count(live->path()) > 1) {  // A backup or an upload holds it.
    storage::restore_file(own, draft_, disk_);
    return;
  }
  differing_ = differing_pages(*live, draft_, disk_);
  const storage::PageRanges rewritten = check_pages(draft_, disk_, *differing_);
  std::uint64_t missing_pages = 0;
  for (const storage::PageRange& range : rewritten) {
    missing_pages += range.count - pages_in(storage::data_ranges(*live, range));
  }
  storage::require_room(*live, missing_pages * storage::page_bytes);
  const bool is_comparison_sound = has_stood_still();
  for (const storage::PageRange& range : rewritten) storage::allocate_pages(*live, range);
  if (is_comparison_sound) compared_at_ = storage::settled_change_time(*live);
}

void FolderRollback::patch_in_place() {
  const File disk(folder_ / machine_file::disk, O_RDWR);
  if (storage::change_time(disk) != compared_at_) differing_ = differing_pages(disk, draft_, disk_);
  rename(disk.path(), draft_ / machine_file::disk);
  restore_pages(disk, draft_, disk_, *differing_, false);
  disk.sync();
}

Task<void> FolderRollback::apply() {
  co_await blocking(runtime_.bulk, [this] {
    if (differing_) patch_in_place();
    sync_path(draft_);
    if (exists(folder_)) {
      const File lock = storage::lock_folder(folder_);
      std::filesystem::remove(folder_ / machine_file::disk);  // First, so a crash leaves no disk.
      remove_all(folder_);
    }
    move_path(draft_, folder_);
  });
}

}  // namespace airlock
