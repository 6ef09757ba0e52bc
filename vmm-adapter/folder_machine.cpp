#include "vmm-adapter/folder_machine.hpp"

#include "storage/image_writer.hpp"
#include "vmm-adapter/link/disk_requests.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock {
namespace {

// With more written ranges, the record omits them, and a later capture reads the whole disk.
constexpr std::size_t recorded_ranges_max = 16 * 1024;

}  // namespace

class FolderMachine::RunningCapture final : public Capture {
 public:
  RunningCapture(std::shared_ptr<FolderMachine> machine, CaptureDraft draft, CapturePurpose purpose)
      : machine_(std::move(machine)), draft_(std::move(draft)), purpose_(purpose) {}

  Task<StoredBytes> store(Path image) override {
    const StoredBytes bytes = co_await blocking(machine_->store_.runtime.bulk, [&] {
      const StoredBytes stored = store_capture(machine_->folder_, draft_, image, purpose_);
      // Closing a large draft frees its blocks, which is slow, so it is done off the I/O thread.
      draft_.dump.reset();
      draft_.disk.reset();
      return stored;
    });
    machine_->note_stored(draft_);
    co_return bytes;
  }

 private:
  std::shared_ptr<FolderMachine> machine_;
  CaptureDraft draft_;
  CapturePurpose purpose_;
};

Task<void> FolderMachine::retire_image() {
  if (!may_have_image_) co_return;
  co_await blocking(store_.runtime.pool, [this] { retire_memory_image(folder_); });
  may_have_image_ = false;
}

Task<void> FolderMachine::resume() {
  report_.reset();
  co_await retire_image();
  co_await process_->resume();
}

Task<std::shared_ptr<Guest>> FolderMachine::connect(Identity identity) {
  report_.reset();
  std::shared_ptr<Guest> guest = co_await process_->connect(std::move(identity));
  guest_ = guest;
  co_return guest;
}

Task<void> FolderMachine::trim(protocol::Usage usage, std::int64_t deleted_bytes_min) {
  const std::shared_ptr<Guest> guest = guest_.lock();
  if (!guest) co_return;
  std::optional<File> disk;
  const FlatDiskBytes use = co_await blocking(store_.runtime.pool, [&] {
    disk.emplace(folder_ / machine_file::disk, O_RDWR);
    return measure_disk(*disk, usage);
  });
  // The excess can fall below the overhead, since zeroes in the guest's files take no host blocks.
  overhead_bytes_ = std::min(overhead_bytes_, use.excess_bytes);
  used_bytes_peak_ = std::max(used_bytes_peak_, use.used_bytes);
  const auto shrinkage = static_cast<std::int64_t>(used_bytes_peak_ - use.used_bytes);
  if (std::max(use.excess_bytes - overhead_bytes_, shrinkage) < deleted_bytes_min) co_return;
  if (const auto left = co_await trim_disk(store_.runtime, *guest, *disk)) {
    overhead_bytes_ = *left;
    used_bytes_peak_ = use.used_bytes;
  }
}

Task<void> FolderMachine::freeze() {
  const std::shared_ptr<Guest> guest = guest_.lock();
  if (!guest) throw Failure(Errc::link_lost, "the link to the guest was cut");
  try {
    co_await guest->call(protocol::freeze_op, Json::object(), {});
  } catch (const Failure& failure) {
    if (failure.code() == Errc::failed_precondition) co_return;  // 0.1.0 has no freeze.
    throw;
  }

  DatedReport dated;
  std::string epoch;
  const std::uint64_t disk_pages = co_await blocking(store_.runtime.pool, [&] {
    epoch = storage::read_parent(folder_).disk_epoch;
    const File disk(folder_ / machine_file::disk, O_RDONLY);
    dated.disk_changed_at = storage::settled_change_time(disk);
    return disk.size() / storage::page_bytes;
  });
  dated.report = co_await ask_for_disk_writes(*guest, std::move(epoch), disk_pages);
  report_ = std::move(dated);
}

Task<CaptureDraft> FolderMachine::dump() {
  const Runtime& runtime = store_.runtime;
  CaptureDraft draft{
      co_await blocking(runtime.bulk, [&] { return storage::read_parent(folder_); })};
  storage::ImageRecord& record = draft.record;
  const bool is_last = std::exchange(last_memory_, std::nullopt) == record.memory.digest();
  draft.dump = co_await process_->dump(record.memory, is_last);

  // The change time is checked after the dump, since only then has the VMM finished all writes.
  const DatedReport dated = report_.value_or(DatedReport{});
  record.disk_report = dated.report;
  co_await blocking(runtime.bulk, [&] {
    record.mapped_memory = store_.memories.offer(folder_);
    const File disk(folder_ / machine_file::disk, O_RDONLY);
    if (record.disk_epoch.empty() || storage::change_time(disk) != dated.disk_changed_at) {
      record.disk_report.written.reset();
    }
  });
  co_return draft;
}

Task<CaptureDraft> FolderMachine::draft_image(std::optional<CapturePurpose> purpose) {
  CaptureDraft draft;
  const auto copy = [&]() -> Task<void> {
    draft = co_await dump();
    if (!purpose) co_return;
    draft.disk = co_await blocking(
        store_.runtime.bulk, [&] { return copy_disk_changes(folder_, draft.record, *purpose); });
  };
  const std::optional<Error> error = co_await error_from(copy());
  if (!error) co_return draft;
  if (!storage::is_damage(*error)) throw Failure(*error);
  co_await blocking(store_.runtime.bulk, [&] {
    const File lock = storage::lock_folder(folder_);
    storage::drop_parent_if_damaged(folder_, *error);
  });
  throw Failure(*error);
}

void FolderMachine::note_stored(const CaptureDraft& draft) {
  last_memory_ = draft.record.memory.digest();
  store_.note_garbage();
}

Task<void> FolderMachine::save() {
  const Runtime& runtime = store_.runtime;
  // An image that is there already holds the same, since the guest has not run since.
  if (co_await blocking(runtime.pool, [this] { return has_memory_image(folder_); })) co_return;
  CaptureDraft draft = co_await draft_image(std::nullopt);
  may_have_image_ = true;
  co_await blocking(runtime.bulk, [&] {
    storage::ImageRecord& record = draft.record;
    std::optional<storage::PageRanges>& written = record.disk_report.written;
    if (written && written->size() > recorded_ranges_max) written.reset();
    if (purpose_ == BootPurpose::image) draft.disk = disk_changes_in_place(folder_, record);
    store_image(folder_, draft, purpose_);
    draft.dump.reset();
    if (purpose_ != BootPurpose::image || record.memory.pages == 0) return;
    storage::remove_flat_memory(folder_);
    store_.memories.provide(folder_, record, 0);
  });
  note_stored(draft);
}

Task<std::unique_ptr<Capture>> FolderMachine::capture(CapturePurpose purpose) {
  co_await retire_image();
  CaptureDraft draft = co_await draft_image(purpose);
  co_return std::make_unique<RunningCapture>(shared_from_this(), std::move(draft), purpose);
}

}  // namespace airlock
