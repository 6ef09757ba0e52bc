#include "vmm-adapter/capture.hpp"

#include <sys/stat.h>

#include "storage/image_writer.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock {
namespace {

// A reflink of a whole disk takes longer with every extent, so a few pages are copied instead.
constexpr std::uint64_t copied_disk_pages_max = 2048;

storage::PageRanges written_pages(const File& disk, const storage::ImageRecord& record) {
  return record.disk_report.written.value_or(
      storage::PageRanges{{0, disk.size() / storage::page_bytes}});
}

// Counts data only: after a trim, all free blocks are reported as written, but are holes.
bool is_much_to_copy(const File& disk, const storage::PageRanges& written) {
  std::uint64_t pages = 0;
  return std::ranges::any_of(written, [&](const storage::PageRange& range) {
    pages += pages_in(storage::data_ranges(disk, range));
    return pages > copied_disk_pages_max;
  });
}

void store_pages(storage::ImageWriter& writer, CaptureDraft& draft) {
  storage::ImageRecord& record = draft.record;
  if (draft.disk) {
    writer.store(record.disk, *draft.disk);
    const std::string epoch = record.disk_report.next_epoch;
    if (!epoch.empty()) record.disk_epoch = epoch;
    record.disk_report = {storage::PageRanges{}};
  }
  if (draft.dump && draft.dump->memory) {
    writer.store(record.memory, *draft.dump->memory);
  } else if (draft.dump) {
    record.memory = {};
  }
  writer.finish();
}

// Marks the packs as a template's, and all memory that the warm-up touched for read-ahead.
void make_template_of(storage::ImageRecord& record) {
  record.template_packs = std::exchange(record.own_packs, {});
  for (const auto& [number, id] : record.memory.leaves) {
    append(record.hot_pages, {number * storage::leaf_pages, storage::leaf_pages});
  }
}

// Stores the VMM's state and returns its checksum. Copied, so no VMM has the stored file open.
std::uint64_t store_state(const File& state, const Path& folder) {
  const Path stored = folder / machine_file::state;
  std::filesystem::remove(stored);
  copy_without_zeroes(state, stored);
  seal_file(stored);
  sync_path(stored);
  return checksum_of_sparse_file(stored);
}

StoredBytes bytes_of_image(const Path& image, const storage::ImageRecord& record) {
  StoredBytes bytes;
  const auto add_own = [&](const std::string& name) {
    struct stat status{};
    if (stat((image / name).c_str(), &status) != 0) throw_system_failure("examine " + name);
    bytes.own += std::min<std::int64_t>(status.st_size, status.st_blocks * 512);
  };
  add_own(machine_file::state);
  add_own(storage::image_file);
  for (const auto& [pack, pointers] : record.pointers()) {
    if (record.own_packs.contains(pack)) {
      add_own(storage::pack_name(pack));
    } else {
      bytes.shared += pointers * static_cast<std::int64_t>(storage::page_bytes);
    }
  }
  return bytes;
}

// Gives a fork's image a flat disk, so that each child gets its own by one reflink.
void reflink_disk_into(const Path& image, const File& disk) {
  const File flat(image / machine_file::disk, O_WRONLY | O_CREAT | O_EXCL);
  if (storage::reflink_file(disk, flat)) return flat.sync();
  std::filesystem::remove(flat.path());
}

}  // namespace

storage::Changes copy_disk_changes(const Path& folder, const storage::ImageRecord& record,
                                   CapturePurpose purpose) {
  const File disk(folder / machine_file::disk, O_RDONLY);
  const storage::PageRanges written = written_pages(disk, record);
  if (purpose == CapturePurpose::fork || is_much_to_copy(disk, written)) {
    File whole = storage::make_draft(folder);
    if (storage::reflink_file(disk, whole)) return {std::move(whole), written, true};
  }
  return storage::copy_changes(
      disk, record.disk_report.written ? written : differing_pages(disk, folder, record.disk),
      folder);
}

storage::Changes disk_changes_in_place(const Path& folder, const storage::ImageRecord& record) {
  File disk(folder / machine_file::disk, O_RDONLY);
  storage::PageRanges written = written_pages(disk, record);
  return {std::move(disk), std::move(written), true};
}

void store_image(const Path& folder, CaptureDraft& draft, BootPurpose purpose) {
  storage::ImageRecord& record = draft.record;
  storage::update_folder(folder, record, [&](storage::ImageWriter& writer) {
    store_pages(writer, draft);
    if (purpose == BootPurpose::image) make_template_of(record);
    record.state_checksum = store_state(draft.dump->state, folder);
    sync_path(folder / machine_file::disk);
    write_image(folder, record);
  });
}

StoredBytes store_capture(const Path& folder, CaptureDraft& draft, const Path& image,
                          CapturePurpose purpose) {
  storage::ImageRecord& record = draft.record;
  storage::update_folder(folder, record, [&](storage::ImageWriter& writer) {
    store_pages(writer, draft);
    record.is_captured = true;
    link_boot_files(folder, image);
    for (const auto& [pack, pointers] : record.pointers()) {
      const std::string name = storage::pack_name(pack);
      if (storage::link_if_present(folder / name, image / name)) continue;
      throw storage::damaged_store(name + " is missing");
    }
    if (purpose == CapturePurpose::fork && draft.disk->is_whole) {
      reflink_disk_into(image, draft.disk->draft);
    }
    if (draft.dump) {
      record.state_checksum = store_state(draft.dump->state, image);
    } else {
      share_file(folder / machine_file::state, image / machine_file::state);
    }
    write_image(image, record);
    draft.dump ? write_parent(folder, record) : write_image(folder, record);
  });
  sync_path(image.parent_path());
  return bytes_of_image(image, record);
}

}  // namespace airlock
