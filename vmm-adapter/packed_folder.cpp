#include "vmm-adapter/packed_folder.hpp"

#include "storage/flat_file.hpp"
#include "storage/memory_cache.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

void copy_written_pages(const File& from, const File& to, const storage::PageRanges& written) {
  std::string buffer;
  for (const storage::PageRange& range : written) {
    if (!storage::data_ranges(to, range).empty()) storage::zero_pages(to, range);
    const storage::PageRanges data = storage::data_ranges(from, range);
    if (!data.empty()) storage::require_room(to, pages_in(data) * storage::page_bytes);
    for_each_batch(data, [&](storage::PageRange batch) {
      to.write_at(batch.first * storage::page_bytes, read_pages(from, batch, buffer));
    });
  }
}

/// Reads only the leaves that differ.
storage::PageRanges pages_between(const Path& one_folder, const storage::PageTable& one,
                                  const Path& other_folder, const storage::PageTable& other) {
  storage::PackReader one_packs(one_folder);
  storage::PackReader other_packs(other_folder);
  storage::PageRanges differing;
  for (std::uint64_t leaf = 0; leaf * storage::leaf_pages < one.pages; ++leaf) {
    if (one.leaf_id(leaf) == other.leaf_id(leaf)) continue;
    const storage::Leaf left = read_leaf(one_packs, one.leaf_id(leaf));
    const storage::Leaf right = read_leaf(other_packs, other.leaf_id(leaf));
    for (std::uint64_t place = 0; place < storage::leaf_pages; ++place) {
      if (left[place] != right[place]) append(differing, {leaf * storage::leaf_pages + place, 1});
    }
  }
  return differing;
}

/// Makes the file `to`, with the content of `table`.
File flatten_disk(const Path& to, const Path& folder, const storage::PageTable& table,
                  const Path& earlier) {
  const std::optional<storage::ImageRecord> base =
      exists(earlier / machine_file::disk) ? storage::read_record(earlier / storage::image_file)
                                           : std::nullopt;
  if (!base || !base->disk_report.written || base->disk.pages != table.pages)
    return storage::restore_file(to, folder, table);
  const storage::PageRanges stale = storage::union_of(
      pages_between(earlier, base->disk, folder, table), *base->disk_report.written);
  rename(earlier / machine_file::disk, to);
  File disk(to, O_RDWR);
  restore_pages(disk, folder, table, stale);
  return disk;
}

}  // namespace

void pack_folder(const Path& folder) {
  const std::optional<File> disk = File::open_if_present(folder / machine_file::disk, O_RDONLY);
  // A damaged record must not keep the disk from being uploaded.
  auto read = attempt([&] { return storage::read_record(folder / storage::image_file); });
  if (!disk || read.error() != nullptr || !read.value()) return;
  const storage::ImageRecord& record = *read.value();
  if (!record.disk_report.written || record.disk.pages * storage::page_bytes != disk->size())
    return;
  for (const auto& [pack, pointers] : record.disk.pointers) {
    if (!exists(folder / storage::pack_name(pack))) return;
  }
  const File changes(folder / machine_file::disk_changes, O_RDWR | O_CREAT | O_EXCL);
  changes.resize(disk->size());
  copy_written_pages(*disk, changes, *record.disk_report.written);
  std::filesystem::remove(disk->path());
}

void unpack_folder(const Path& folder, const Path& earlier) {
  const bool has_disk = exists(folder / machine_file::disk);
  auto read = attempt([&] { return storage::read_record(folder / storage::image_file); });
  if (has_disk && read.error() != nullptr) return;  // It can still be booted.
  const std::optional<storage::ImageRecord>& record = read.value();
  // In an image of whole files, the flat memory is no cache.
  if (!record) return;
  storage::link_flat_memory(earlier, folder);
  if (has_disk) return;
  const Path draft = folder / (std::string(machine_file::disk) + ".new");
  const File disk = flatten_disk(draft, folder, record->disk, earlier);
  if (const auto changes = File::open_if_present(folder / machine_file::disk_changes, O_RDONLY))
    copy_written_pages(*changes, disk, record->disk_report.written.value());
  disk.sync();
  rename(draft, folder / machine_file::disk);
  std::filesystem::remove(folder / machine_file::disk_changes);
  sync_path(folder);
}

}  // namespace airlock
