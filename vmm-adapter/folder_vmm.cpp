#include "vmm-adapter/folder_vmm.hpp"

#include <spdlog/spdlog.h>

#include <csignal>

#include "storage/collector.hpp"
#include "vmm-adapter/firecracker/firecracker_machine.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_gauge.hpp"
#include "vmm-adapter/memory_image.hpp"
#include "vmm-adapter/packed_folder.hpp"
#include "vmm-adapter/qemu/qemu_machine.hpp"
#include "vmm-adapter/rollback.hpp"

namespace airlock {
namespace {

// Overlaid pages take private memory in each VM, while siblings share a rebuilt flat memory.
constexpr std::uint64_t overlaid_pages_max_in_copy = 2048;
constexpr std::uint64_t overlaid_pages_max = 8192;

constexpr Duration collection_delay{2000};
// A pass reads every folder, so the next waits this many times as long as the last one took.
constexpr int collection_rest_factor = 20;

/// Runs `work`, and rethrows damage to the page store as damaged_image().
template <class Work>
auto reading_memory_image(Work work) try {
  return work();
} catch (const Failure& failure) {
  if (storage::is_damage(failure.error())) throw damaged_image(failure.what());
  throw;
}

// Advises in steps, since Linux limits how much one POSIX_FADV_WILLNEED reads.
void read_ahead(const File& memory, const storage::PageRanges& pages) {
  constexpr off_t advised_bytes = 128 * 1024;
  for (const storage::PageRange& range : pages) {
    for (const storage::PageRange& data : storage::data_ranges(memory, range)) {
      const auto end = static_cast<off_t>(data.end() * storage::page_bytes);
      for (auto at = static_cast<off_t>(data.first * storage::page_bytes); at < end;
           at += advised_bytes) {
        posix_fadvise(memory.descriptor(), at, std::min(advised_bytes, end - at),
                      POSIX_FADV_WILLNEED);
      }
    }
  }
}

/// Links all of an image but its flat disk. Returns its record, or nullopt for a whole-file image.
std::optional<storage::ImageRecord> link_image(const Path& image, const Path& to) {
  require_memory_image(image);
  link_boot_files(image, to);
  link_stored_files(image, to);
  std::optional<storage::ImageRecord> record = storage::read_record(to / storage::image_file);
  if (record) storage::link_flat_memory(image, to);
  return record;
}

class RestingCapture final : public Capture {
 public:
  RestingCapture(FolderStore& store, Path folder, CapturePurpose purpose)
      : store_(store), folder_(std::move(folder)), purpose_(purpose) {}

  Task<StoredBytes> store(Path image) override {
    const StoredBytes bytes = co_await blocking(store_.runtime.bulk, [&] {
      CaptureDraft draft = purpose_ == CapturePurpose::disk ? without_memory() : with_memory();
      draft.disk = disk_changes_in_place(folder_, draft.record);
      return store_capture(folder_, draft, image, purpose_);
    });
    store_.note_garbage();
    co_return bytes;
  }

 private:
  CaptureDraft with_memory() {
    CaptureDraft draft{reading_memory_image([this] { return open_memory_image(folder_); })};
    draft.record.mapped_memory = store_.memories.offer(folder_);
    return draft;
  }

  CaptureDraft without_memory() {
    discard_memory_image(folder_);
    CaptureDraft draft{storage::read_parent(folder_), MachineDump{storage::make_draft(folder_)}};
    draft.record.disk_report = {};
    return draft;
  }

  FolderStore& store_;
  Path folder_;
  CapturePurpose purpose_;
};

}  // namespace

Task<std::shared_ptr<Machine>> FolderVmm::boot(Path folder, MachineSize size, BootPurpose purpose) {
  co_await blocking(runtime_.bulk, [&] {
    // The manifest may be unreadable: a first boot has none, and a boot replaces a damaged one.
    Result<MachineManifest> last = attempt([&] { return read_manifest(folder); });
    if (last.error() == nullptr) require_boot_files(folder, last.value());
    discard_memory_image(folder);
    std::filesystem::remove(folder / machine_file::kept_vmm);
    std::filesystem::remove(folder / machine_file::kept_jailer);
    write_manifest(
        folder, {.size = size, .platform = platform(), .boot_files = measure_boot_files(folder)});
  });
  std::shared_ptr<VmmProcess> process = co_await drivers_.front()->boot(folder, purpose);
  co_return std::make_shared<FolderMachine>(store_, std::move(folder), std::move(process),
                                            storage::PageTable{}.digest(), purpose);
}

// If no driver matches the image's VMM, the first one throws the explanation.
Driver& FolderVmm::driver_of(const Path& image) const {
  require_memory_image(image);
  const MachineManifest manifest = read_manifest(image);
  require_boot_files(image, manifest);
  const auto found = std::ranges::find(drivers_, manifest.platform.vmm,
                                       [](const auto& driver) { return driver->platform().vmm; });
  Driver& driver = found != drivers_.end() ? **found : *drivers_.front();
  driver.require_compatible(image);
  return driver;
}

Task<std::shared_ptr<Machine>> FolderVmm::restore(Path folder) {
  Driver* driver = nullptr;
  storage::ImageRecord record;
  storage::PageRanges overlay;
  const auto prepare = [&] {
    driver = &driver_of(folder);
    record = open_memory_image(folder);
    if (record.memory.pages == 0) return storage::remove_flat_memory(folder);
    const bool is_copy = !exists(folder / machine_file::memory);
    const std::uint64_t tolerated = is_copy ? overlaid_pages_max_in_copy : overlaid_pages_max;
    overlay = store_.memories.provide(folder, record, driver->overlays_memory() ? tolerated : 0);
    check_pages(folder, record.memory, overlay);
    post(runtime_.bulk, [flat = folder / machine_file::memory, pages = record.hot_pages] {
      std::ignore = attempt([&] { return read_ahead(File(flat, O_RDONLY), pages), Done{}; });
    });
  };
  co_await blocking(runtime_.bulk, [&] { reading_memory_image(prepare); });
  std::shared_ptr<VmmProcess> process = co_await driver->restore(folder, record.memory, overlay);
  co_return std::make_shared<FolderMachine>(store_, std::move(folder), std::move(process),
                                            record.memory.digest());
}

// A process that runs needs no driver, so its VMM need not be installed any more.
Task<std::shared_ptr<Machine>> FolderVmm::adopt(Path folder) {
  std::string vmm;
  std::optional<Process> process = co_await blocking(runtime_.pool, [&] {
    std::optional<Process> found = Process::find(folder / machine_file::process_record);
    if (found) vmm = read_manifest(folder).platform.vmm;
    return found;
  });
  if (!process || process->has_ended()) co_return nullptr;
  const auto take_over = vmm == "firecracker" ? FirecrackerMachine::adopt : QemuMachine::adopt;
  std::shared_ptr<VmmProcess> taken = co_await take_over(runtime_, folder, std::move(*process));
  co_return std::make_shared<FolderMachine>(store_, std::move(folder), std::move(taken),
                                            std::nullopt);
}

Task<std::optional<EgressSockets>> FolderVmm::open_egress_sockets(Path folder) {
  co_return co_await blocking(runtime_.pool, [&] { return jail_->open_egress_sockets(folder); });
}

Task<std::optional<VmReading>> FolderVmm::measure(Path folder) {
  co_return co_await blocking(runtime_.pool, [&] { return read_counters(folder); });
}

Task<void> FolderVmm::halt(Path folder) {
  const std::optional<Process> process = co_await blocking(
      runtime_.pool, [&] { return Process::find(folder / machine_file::process_record); });
  if (process) {
    process->signal(SIGKILL);
    co_await process->ended();
  }
  co_await blocking(runtime_.pool, [&] {
    jail_->release(folder);
    // An interrupted save can leave a file as large as the guest's memory there.
    remove_all(folder / machine_file::vmm_scratch);
  });
}

Task<std::unique_ptr<Capture>> FolderVmm::capture(Path folder, CapturePurpose purpose) {
  co_return std::make_unique<RestingCapture>(store_, std::move(folder), purpose);
}

Task<std::unique_ptr<Rollback>> FolderVmm::prepare_rollback(Path image, Path folder, Path draft,
                                                            bool must_wake) {
  const auto check_memory = [&] {
    std::ignore = driver_of(draft);
    const storage::PageTable memory = open_memory_image(draft).memory;
    check_pages(draft, memory, stale_memory_pages(draft, memory));
  };
  std::unique_ptr<Rollback> prepared = co_await blocking(runtime_.bulk, [&] {
    if (link_image(image, draft)) storage::link_flat_memory(folder, draft);
    storage::link_if_present(image / machine_file::disk, draft / machine_file::disk);
    if (must_wake) reading_memory_image(check_memory);
    return std::make_unique<FolderRollback>(runtime_, draft, folder);
  });
  store_.note_garbage();
  co_return prepared;
}

Task<void> FolderVmm::clone(Path image, Path to) {
  co_await blocking(runtime_.bulk, [&] {
    const std::optional<storage::ImageRecord> record = link_image(image, to);
    store_.memories.offer(image);
    const Path disk = to / machine_file::disk;
    if (!record || exists(image / machine_file::disk)) {
      copy_sparse_file(image / machine_file::disk, disk);
    } else {
      storage::restore_file(disk, to, record->disk);
    }
    for (const Path& path : {disk, to.parent_path()}) sync_path(path);
  });
}

Task<void> FolderVmm::copy_disk(Path folder, Path to) {
  co_await blocking(runtime_.bulk, [&] {
    link_boot_files(folder, to);
    copy_sparse_file(folder / machine_file::disk, to / machine_file::disk);
  });
}

Task<void> FolderVmm::share(Path image, Path to) {
  co_await blocking(runtime_.pool, [&] {
    link_image(image, to);
    storage::link_if_present(image / machine_file::disk, to / machine_file::disk);
    for (const Path& path : {to, to.parent_path()}) sync_path(path);
  });
}

Task<void> FolderVmm::unpack(Path folder, Path earlier) {
  co_await blocking(runtime_.bulk, [&] { unpack_folder(folder, earlier); });
  co_await remove(earlier);
}

Task<void> FolderVmm::cache_memory(Path image) {
  co_await blocking(runtime_.bulk, [&] {
    if (!has_memory_image(image)) return;
    const storage::ImageRecord record = open_memory_image(image);
    if (record.memory.pages != 0) store_.memories.provide(image, record, 0);
  });
}

Task<void> FolderVmm::collect(std::vector<Path> parents) {
  storage::Collector collector;
  for (Duration worked{};;) {
    co_await store_.changed.until([this] { return store_.may_have_garbage; });
    co_await runtime_.clock.sleep(collection_delay + collection_rest_factor * worked);
    store_.may_have_garbage = false;
    const Instant start = runtime_.clock.now();
    const auto pass = [&] { collector.collect(parents); };
    if (const std::optional<Error> error = co_await error_from(blocking(runtime_.bulk, pass))) {
      spdlog::warn("unused pages could not be collected: {}", error->message);
    }
    worked = std::clamp<Duration>(runtime_.clock.now() - start, {}, std::chrono::seconds(30));
  }
}

// A later image keeps only pages of a pack that an earlier one has too, so counts will do.
Task<std::int64_t> FolderVmm::bytes_beyond(Path image, Path base) {
  co_return co_await blocking(runtime_.pool, [&] {
    const auto pages_by_pack = [](const Path& folder) {
      require_memory_image(folder);
      return storage::read_record(folder / storage::image_file).value().pointers();
    };
    std::map<storage::PackId, std::int64_t> shared = pages_by_pack(base);
    std::int64_t pages = 0;
    for (const auto& [pack, count] : pages_by_pack(image))
      pages += std::max<std::int64_t>(count - shared[pack], 0);
    return pages * static_cast<std::int64_t>(storage::page_bytes);
  });
}

Task<bool> FolderVmm::has_image(Path folder) {
  co_return co_await blocking(runtime_.pool, [&] { return has_memory_image(folder); });
}

Task<void> FolderVmm::discard_image(Path folder) {
  co_await blocking(runtime_.bulk, [&] { discard_memory_image(folder); });
  store_.note_garbage();
}

Task<void> FolderVmm::move(Path from, Path to) {
  co_await blocking(runtime_.pool, [&] { move_path(from, to); });
}

Task<void> FolderVmm::remove(Path folder) {
  if (!co_await blocking(runtime_.pool, [&] { return exists(folder); })) co_return;
  co_await halt(folder);
  co_await blocking(runtime_.bulk, [&] {
    store_.memories.withdraw(folder);
    const auto lock = attempt([&] { return storage::lock_folder(folder); });
    remove_path(folder);
  });
  store_.note_garbage();
}

Task<std::vector<std::string>> FolderVmm::list(Path parent) {
  co_return co_await blocking(runtime_.pool, [&] { return list_folder(parent); });
}

}  // namespace airlock
