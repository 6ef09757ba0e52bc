#include "vmm-adapter/whole_image.hpp"

#include "base/json.hpp"
#include "storage/image_writer.hpp"
#include "storage/memory_cache.hpp"
#include "vmm-adapter/jail/private_memory.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock {

struct WholeImageRecord {
  int version = 2;
  /// The RAM is in the file `memory`. Otherwise it is part of `state`.
  bool flat = false;
  /// The pages in the file `changes` lie over those in `memory`.
  bool has_changes = false;
  std::uint32_t state_checksum = 0;
  std::uint32_t memory_checksum = 0;
  std::uint32_t changes_checksum = 0;
};
BOOST_DESCRIBE_STRUCT(WholeImageRecord, (),
                      (version, flat, has_changes, state_checksum, memory_checksum,
                       changes_checksum))

namespace {

void require_checksum(const Path& file, std::uint32_t checksum) {
  if (!exists(file) || checksum_of_sparse_file(file) != checksum) throw damaged_image();
}

storage::Changes read_changed_runs(const Path& folder, std::uint64_t memory_bytes) {
  using storage::page_bytes;
  storage::Changes changes{storage::make_draft(folder)};
  changes.draft.resize(memory_bytes);
  const File runs(folder / machine_file::changes, O_RDONLY);
  for (std::uint64_t at = 0; at < runs.size();) {
    jail::ChangedRun run{};
    runs.read_at(at, sizeof run).copy(reinterpret_cast<char*>(&run), sizeof run);
    const std::uint64_t end = changes.ranges.empty() ? 0 : changes.ranges.back().end() * page_bytes;
    if (run.offset < end || run.offset > memory_bytes || run.length > memory_bytes - run.offset ||
        (run.offset | run.length) % page_bytes != 0 || at + sizeof run + run.length > runs.size()) {
      throw damaged_image();
    }
    changes.draft.write_at(run.offset, runs.read_at(at + sizeof run, run.length));
    append(changes.ranges, {run.offset / page_bytes, run.length / page_bytes});
    at += sizeof run + run.length;
  }
  return changes;
}

}  // namespace

storage::ImageRecord import_whole_image(const Path& folder) {
  using namespace machine_file;
  const auto whole =
      Json::parse(read_file(folder / storage::image_file).value()).get<WholeImageRecord>();
  require_checksum(folder / state, whole.state_checksum);
  if (whole.flat) require_checksum(folder / memory, whole.memory_checksum);
  if (whole.has_changes) require_checksum(folder / changes, whole.changes_checksum);

  storage::ImageRecord record{.state_checksum = whole.state_checksum};
  storage::update_folder(folder, record, [&](storage::ImageWriter& writer) {
    if (whole.flat) {
      File flat(folder / memory, O_RDONLY);
      const std::uint64_t bytes = flat.size();
      writer.store(record.memory, {std::move(flat), {{0, bytes / storage::page_bytes}}, true});
      if (whole.has_changes) writer.store(record.memory, read_changed_runs(folder, bytes));
    }
    writer.finish();
    write_image(folder, record);
  });
  std::filesystem::remove(folder / changes);
  return record;
}

void export_whole_image(const Path& folder) {
  using namespace machine_file;
  if (const auto record = storage::read_record(folder / storage::image_file)) {
    WholeImageRecord whole{.flat = record->memory.pages != 0,
                           .state_checksum = static_cast<std::uint32_t>(record->state_checksum)};
    if (!exists(folder / disk)) storage::restore_file(folder / disk, folder, record->disk);
    storage::remove_flat_memory(folder);
    if (whole.flat) {
      storage::restore_file(folder / memory, folder, record->memory);
      whole.memory_checksum = checksum_of_sparse_file(folder / memory);
    }
    std::filesystem::remove(folder / storage::image_file);
    File(folder / storage::image_file, O_WRONLY | O_CREAT).write_at(0, to_text(whole));
  }
  std::filesystem::remove(folder / storage::parent_file);
  storage::remove_unused_packs(folder);
}

}  // namespace airlock
