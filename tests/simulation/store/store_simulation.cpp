#include "tests/simulation/store/store_simulation.hpp"

#include "base/threads.hpp"
#include "storage/collector.hpp"
#include "tests/simulation/store/disk_faults.hpp"
#include "tests/simulation/store/page_guest.hpp"
#include "vmm-adapter/folder_vmm.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock::simulation {
namespace {

constexpr int store_steps = 120;
constexpr std::size_t stored_sandboxes_max = 4;

struct FullCopy {
  PageContents memory;
  PageContents disk = PageContents(guest_disk_pages);
};

/// With no machine it is suspended, or else stopped.
struct StoredSandbox {
  Path folder;
  FullCopy expected;
  std::shared_ptr<Machine> machine;
  std::shared_ptr<PageGuest> guest;
  std::shared_ptr<Guest> link;
};

class StoreSimulation {
 public:
  StoreSimulation(World& world, const Path& folder)
      : world_(world), data_(folder), overlays_(world.dice.one_in(2)) {
    remove_all(folder);
    for (const Path& part :
         {data_.images(), data_.sandboxes(), data_.snapshots(), data_.scratch()}) {
      make_folder(part);
    }
    start_server();
  }
  StoreSimulation(const StoreSimulation&) = delete;
  ~StoreSimulation() { threads_.shut_down(); }

  void run() { threads_.run(live()); }

 private:
  Task<void> live() {
    co_await make_template();
    const std::size_t rarity = world_.pick({0, 8, 3});
    const bool suffers_damage = world_.dice.one_in(4);
    for (int step = 0; step < store_steps && !world_.violation; ++step) {
      if (sandboxes_.empty()) co_await create(base(), template_);
      if (sandboxes_.empty()) continue;
      StoredSandbox& sandbox = any_of(sandboxes_);
      if (sandbox.machine) work_in(sandbox);
      if (suffers_damage && world_.strikes("a page is damaged", 40)) damage_a_page();
      co_await take_step(sandbox, rarity);
    }
    for (const auto& [folder, copy] : std::map(snapshots_)) co_await create(folder, copy);
    collect_and_check();
  }

  Task<void> take_step(StoredSandbox& sandbox, std::size_t rarity) {
    const bool fails = world_.strikes("a step meets a fault", rarity);
    const DiskFault fault = world_.pick({DiskFault::one_call, DiskFault::all_calls});
    if (fails) arm_disk_fault(fault, world_.dice.below(world_.pick({8, 25, 60})));
    const std::optional<Error> error = co_await error_from(any_step(sandbox));
    const bool has_struck = disarm_disk_fault();
    if (error) world_.trace("FAILED", error->message);
    world_.require(!error || has_struck || is_excused(*error), "only a fault fails a step",
                   error.value_or(Error{}).message);
    // A guest that lies spoils its own captures, so it owns up if no rollback has come of it.
    if (const auto lie = std::exchange(unreported_, {})) {
      lie->first->guest->tracking.written.insert(lie->second);
    }
    if (has_struck && fault == DiskFault::all_calls) crash();
    co_await recover();
  }

  Task<void> any_step(StoredSandbox& sandbox) {
    const std::size_t roll = world_.dice.below(100);
    if (!sandbox.machine && (roll < 50 || !has_memory_image(sandbox.folder))) return wake(sandbox);
    if (roll < 35) return checkpoint(sandbox);
    if (roll < 50) return suspend(sandbox);
    if (roll < 56) return checkpoint(sandbox);
    if (roll < 62 && sandboxes_.size() < stored_sandboxes_max) return fork(sandbox);
    if (roll < 66) return remove_sandbox(sandbox);
    if (roll < 74 || snapshots_.empty()) return collect();
    const auto& [folder, copy] = any_of(snapshots_);
    if (roll < 86) return roll_back(sandbox, folder);
    if (roll < 90 && sandboxes_.size() < stored_sandboxes_max) return create(folder, copy);
    return remove_snapshot(folder);
  }

  template <class Container>
  typename Container::reference any_of(Container& all) {
    return *std::next(all.begin(), static_cast<int>(world_.dice.below(all.size())));
  }

  [[nodiscard]] Path base() const { return data_.images() / "base"; }
  [[nodiscard]] Path scratch() const { return data_.scratch() / "image"; }
  Path new_folder(const Path& parent) { return parent / std::to_string(++folders_made_); }

  [[nodiscard]] bool is_excused(const Error& error) const {
    return has_damage_ && error.code == Errc::failed_precondition;
  }

  void start_server() {
    std::vector<std::unique_ptr<Driver>> drivers;
    drivers.push_back(std::make_unique<PageDriver>(overlays_, started_));
    static const auto jail = std::make_shared<Jail>(JailSettings{.enabled = false});
    vmm_.emplace(DriverContext{threads_.runtime(), jail}, std::move(drivers));
    collector_ = {};
  }

  static void halt(StoredSandbox& sandbox) { sandbox = {sandbox.folder, sandbox.expected}; }

  void crash() {
    world_.note("the host crashes");
    std::ranges::for_each(sandboxes_, halt);
    start_server();
  }

  // What the runners and the sweep at a start do.
  Task<void> recover() {
    if (const auto unfinished = std::exchange(unfinished_rollback_, {})) {
      co_await vmm_->remove(scratch());
      const auto error = co_await error_from(roll_back(*unfinished->first, unfinished->second));
      world_.require(!error || is_excused(*error), "a rollback can be done again",
                     error.value_or(Error{}).message);
      if (error) co_await remove_sandbox(*unfinished->first);
      unfinished_rollback_.reset();
    }
    co_await vmm_->remove(scratch());
    for (const Path& parent : {data_.sandboxes(), data_.snapshots()}) {
      for (const std::string& name : list_folder(parent)) {
        const bool is_known =
            snapshots_.contains(parent / name) ||
            std::ranges::count(sandboxes_, parent / name, &StoredSandbox::folder) > 0;
        if (!is_known) co_await vmm_->remove(parent / name);
      }
    }
    for (StoredSandbox& sandbox : sandboxes_) {
      require_disk(sandbox, "no step harms another disk, or its own if it fails");
      if (!sandbox.machine) continue;
      world_.require(sandbox.guest->has_its_flat_memory(), "a mapped file never changes",
                     sandbox.folder.native());
      co_await run(sandbox);
    }
  }

  void require_disk(const StoredSandbox& sandbox, std::string_view check) {
    world_.require(
        contents_of(File(sandbox.folder / machine_file::disk, O_RDONLY)) == sandbox.expected.disk,
        check, sandbox.folder.native());
  }

  void work_in(StoredSandbox& sandbox) {
    for (std::size_t bursts = world_.dice.below(4); bursts > 0; --bursts) {
      const std::size_t count = 1 + world_.dice.below(world_.pick({3, 20, 300}));
      const std::size_t stride = world_.pick({1, 1, 2, 37});
      const std::size_t start = world_.dice.below(guest_disk_pages);
      const std::size_t kind = world_.dice.below(6);
      for (std::size_t place = 0; place < count; ++place) {
        const std::uint64_t on_disk = (start + place * stride) % guest_disk_pages;
        const std::uint64_t in_memory = on_disk * 7 % guest_memory_pages;
        std::uint64_t& block = sandbox.expected.disk[on_disk];
        // It deletes, writes what others have, writes anew, or reads into its cache.
        if (kind < 4) block = kind == 0 ? 0 : kind == 1 ? world_.dice.below(9) : ++contents_made_;
        if (kind < 4) sandbox.guest->write_disk(on_disk, block);
        if (kind != 2) sandbox.guest->write_memory(in_memory, kind == 5 ? ++contents_made_ : block);
      }
    }
    sandbox.expected.memory = sandbox.guest->memory;
  }

  Task<void> make_template() {
    using namespace machine_file;
    make_folder(base());
    for (const char* name : {kernel, initramfs, modules}) replace_file(base() / name, name);
    File(base() / disk, O_WRONLY | O_CREAT).resize(guest_disk_pages * storage::page_bytes);
    StoredSandbox maker{base()};
    maker.machine = co_await vmm_->boot(base(), page_guest_size, BootPurpose::image);
    maker.guest = std::move(started_);
    co_await run(maker);
    for (int round = 0; round < 3; ++round) work_in(maker);
    co_await suspend(maker);
    template_ = maker.expected;
  }

  static Task<void> run(StoredSandbox& sandbox) {
    co_await sandbox.machine->resume();
    sandbox.link = co_await sandbox.machine->connect({});
  }

  Task<void> wake(StoredSandbox& sandbox) {
    world_.trace("wake", sandbox.folder.native());
    if (has_memory_image(sandbox.folder) && !(has_damage_ && world_.dice.one_in(3))) {
      sandbox.machine = co_await vmm_->restore(sandbox.folder);
      world_.require(started_->memory == sandbox.expected.memory,
                     "a restored memory equals a full copy", sandbox.folder.native());
    } else {
      sandbox.machine = co_await vmm_->boot(sandbox.folder, page_guest_size, BootPurpose::sandbox);
      sandbox.expected.memory = started_->memory;
    }
    sandbox.guest = std::move(started_);
    co_await run(sandbox);
  }

  Task<void> create(Path image, FullCopy copy) {
    world_.trace("create from", image.native());
    StoredSandbox sandbox{new_folder(data_.sandboxes()), std::move(copy)};
    const auto clone_and_wake = [&]() -> Task<void> {
      co_await vmm_->clone(image, sandbox.folder);
      require_disk(sandbox, "a restored disk equals a full copy");
      co_await wake(sandbox);
      sandboxes_.push_back(sandbox);
    };
    const std::optional<Error> error = co_await error_from(clone_and_wake());
    if (error && !is_excused(*error)) throw Failure(*error);
  }

  Task<void> freeze(StoredSandbox& sandbox) {
    if (!world_.dice.one_in(8)) co_await sandbox.machine->freeze();
    if (world_.strikes("the guest writes after its report", 8)) {
      const std::uint64_t page = world_.dice.below(guest_disk_pages);
      sandbox.guest->write_disk(page, ++contents_made_);
      sandbox.expected.disk[page] = contents_made_;
    }
    co_await sandbox.machine->pause();
  }

  Task<void> suspend(StoredSandbox& sandbox) {
    world_.trace("suspend", sandbox.folder.native());
    co_await freeze(sandbox);
    co_await sandbox.machine->save();
    halt(sandbox);
  }

  Task<void> capture(StoredSandbox& sandbox, CapturePurpose purpose) {
    world_.trace("capture", sandbox.folder.native());
    if (sandbox.machine) co_await freeze(sandbox);
    const std::unique_ptr<Capture> copied =
        co_await (sandbox.machine ? sandbox.machine->capture(purpose)
                                  : vmm_->capture(sandbox.folder, purpose));
    if (sandbox.machine) co_await run(sandbox);
    co_await copied->store(scratch());
  }

  Task<void> checkpoint(StoredSandbox& sandbox) {
    co_await capture(sandbox, CapturePurpose::snapshot);
    const Path snapshot = new_folder(data_.snapshots());
    co_await vmm_->move(scratch(), snapshot);
    snapshots_[snapshot] = sandbox.expected;
  }

  Task<void> fork(StoredSandbox& sandbox) {
    co_await capture(sandbox, CapturePurpose::fork);
    for (int child = 0; child < 2; ++child) co_await create(scratch(), sandbox.expected);
  }

  Task<void> roll_back(StoredSandbox& sandbox, Path snapshot) {
    world_.trace("roll back " + sandbox.folder.native() + " to", snapshot.native());
    if (sandbox.machine) {
      const std::uint64_t page = world_.dice.below(guest_disk_pages);
      sandbox.guest->write_disk(page, ++contents_made_, false);
      sandbox.expected.disk[page] = contents_made_;
      unreported_ = {&sandbox, page};
    }
    const std::unique_ptr<Rollback> prepared =
        co_await vmm_->prepare_rollback(snapshot, sandbox.folder, scratch(), world_.dice.one_in(2));
    unfinished_rollback_ = {&sandbox, snapshot};
    unreported_.reset();
    if (sandbox.machine && world_.strikes("a paused VMM writes after the comparison", 3)) {
      sandbox.guest->write_disk(world_.dice.below(guest_disk_pages), ++contents_made_, false);
    }
    halt(sandbox);
    sandbox.expected = snapshots_.at(snapshot);
    co_await prepared->apply();
    unfinished_rollback_.reset();
    require_disk(sandbox, "nothing survives a rollback");
  }

  Task<void> remove_sandbox(StoredSandbox& sandbox) {
    const Path folder = sandbox.folder;
    sandboxes_.remove_if([&](const StoredSandbox& one) { return one.folder == folder; });
    return vmm_->remove(folder);
  }

  Task<void> remove_snapshot(Path snapshot) {
    snapshots_.erase(snapshot);
    return vmm_->remove(snapshot);
  }

  Task<void> collect() {
    if (collector_.collect({data_.sandboxes(), data_.snapshots()}) > 0) {
      world_.note("dead pages are collected");
    }
    co_return;
  }

  void damage_a_page() {
    std::vector<Path> packs;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(data_.snapshots())) {
      if (storage::pack_named(entry.path().filename().native())) packs.push_back(entry);
    }
    if (packs.empty()) return;
    const File pack(any_of(packs), O_RDWR);
    const std::uint64_t at = world_.dice.below(pack.size());
    pack.write_at(at, std::string(1, static_cast<char>(pack.read_at(at, 1)[0] ^ 1)));
    has_damage_ = true;
  }

  void collect_and_check() {
    if (has_damage_) return;
    collector_.collect({data_.sandboxes(), data_.snapshots()});
    std::set<storage::PageId> needed;
    std::map<Path, storage::ImageRecord> records;
    for (const Path& parent : {data_.sandboxes(), data_.snapshots()}) {
      for (const std::string& name : list_folder(parent)) {
        const Path folder = parent / name;
        const storage::ImageRecord& record = records[folder] =
            storage::read_record(folder / storage::image_file)
                .value_or(storage::read_parent(folder));
        storage::PackReader packs(folder);
        for (const storage::PageTable& table : {record.memory, record.disk}) {
          for (const auto& [number, id] : table.leaves) {
            needed.insert(id);
            for (const storage::PageId page : read_leaf(packs, id)) needed.insert(page);
          }
        }
      }
    }
    for (const auto& [folder, record] : records) require_little_waste(folder, record, needed);
  }

  void require_little_waste(const Path& folder, const storage::ImageRecord& record,
                            const std::set<storage::PageId>& needed) {
    for (const std::string& name : list_folder(folder)) {
      const std::optional<storage::PackId> id = storage::pack_named(name);
      if (!id || record.template_packs.contains(*id)) continue;
      const storage::Pack pack(folder, *id);
      std::uint64_t stored = 0;
      std::uint64_t dead = 0;
      for (std::uint64_t slot = 0; slot < pack.slots(); ++slot) {
        if (!pack.checksum_at(slot)) continue;
        ++stored;
        if (!needed.contains(storage::page_id(*id, slot))) ++dead;
      }
      world_.require(16 * dead < stored, "what nothing needs is collected",
                     (folder / name).native());
    }
  }

  World& world_;
  DataDirectory data_;
  bool overlays_;
  Threads threads_;
  std::shared_ptr<PageGuest> started_;
  std::optional<FolderVmm> vmm_;
  storage::Collector collector_;
  FullCopy template_;
  std::list<StoredSandbox> sandboxes_;
  std::map<Path, FullCopy> snapshots_;
  std::optional<std::pair<StoredSandbox*, Path>> unfinished_rollback_;
  std::optional<std::pair<StoredSandbox*, std::uint64_t>> unreported_;
  std::uint64_t contents_made_ = 100;
  int folders_made_ = 0;
  bool has_damage_ = false;
};

}  // namespace

Verdict simulate_store(std::uint64_t seed, const Path& folder, bool tracing) {
  World world(seed, tracing);
  return verdict_on(world, {}, [&] { StoreSimulation(world, folder).run(); });
}

}  // namespace airlock::simulation
