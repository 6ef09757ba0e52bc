#pragma once

#include "storage/memory_cache.hpp"
#include "vmm-adapter/capture.hpp"

namespace airlock {

/// The state that all folders of one FolderVmm share. It outlives their machines.
struct FolderStore {
  explicit FolderStore(const Runtime& its_runtime) : runtime(its_runtime), changed(runtime.io) {}

  /// Wakes the garbage collector. Call it when a folder has stopped using some pages.
  void note_garbage() {
    may_have_garbage = true;
    changed.notify();
  }

  Runtime runtime;
  storage::MemoryCache memories;
  bool may_have_garbage = true;
  Condition changed;
};

/// The production Machine: wraps a VmmProcess, and stores its images in the page store.
class FolderMachine final : public Machine, public std::enable_shared_from_this<FolderMachine> {
 public:
  /// `started_from` is the digest of the stored memory that the process began with, if it is known.
  FolderMachine(FolderStore& store, Path folder, std::shared_ptr<VmmProcess> process,
                std::optional<std::uint64_t> started_from,
                BootPurpose purpose = BootPurpose::sandbox)
      : store_(store),
        folder_(std::move(folder)),
        process_(std::move(process)),
        purpose_(purpose),
        last_memory_(started_from) {}

  Task<void> resume() override;
  Task<void> pause() override { return process_->pause(); }
  Task<void> park() override { return process_->park(); }
  Task<std::shared_ptr<Guest>> connect(Identity identity) override;
  Task<void> trim(protocol::Usage usage, std::int64_t deleted_bytes_min) override;
  Task<void> freeze() override;
  Task<void> save() override;
  Task<std::unique_ptr<Capture>> capture(CapturePurpose purpose) override;
  Task<Reason> death() override { return process_->death(); }

 private:
  class RunningCapture;

  /// A disk report, valid only if the disk's change time is still that from before the request.
  struct DatedReport {
    storage::DiskReport report;
    std::optional<storage::ChangeTime> disk_changed_at;
  };

  Task<void> retire_image();
  /// Dumps the paused guest. Given a purpose, it also copies the disk's changed pages.
  Task<CaptureDraft> draft_image(std::optional<CapturePurpose> purpose);
  Task<CaptureDraft> dump();
  void note_stored(const CaptureDraft& draft);

  FolderStore& store_;
  Path folder_;
  std::shared_ptr<VmmProcess> process_;
  BootPurpose purpose_;
  std::weak_ptr<Guest> guest_;
  bool may_have_image_ = true;
  std::optional<std::uint64_t> last_memory_;  ///< Digest of the last dump, if that was stored.
  std::optional<DatedReport> report_;
  /// The flat disk's size beyond the guest's files that no trim frees, such as the journal.
  std::int64_t overhead_bytes_ = 0;
  std::uint64_t used_bytes_peak_ = 0;  ///< Since the last trim.
};

}  // namespace airlock
