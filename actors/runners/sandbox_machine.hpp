#pragma once

#include "actors/runners/capacity/capacity.hpp"
#include "actors/runners/pool/warm_pool.hpp"
#include "actors/runners/sandbox_network.hpp"
#include "actors/runners/usage_meter.hpp"
#include "projections/usage_history.hpp"

namespace airlock {

/// One sandbox's VM, as steps that can each be repeated from whatever a crash has left.
///
/// They rest on one fact: a folder has a memory image only if its guest has not run since.
/// A step that finds the VM dead throws an error for which is_death() holds.
class SandboxMachine {
 public:
  SandboxMachine(const Services& services, Capacity& capacity, WarmPool& pool,
                 SandboxNetwork& network, const Sandbox& sandbox);

  [[nodiscard]] const Path& folder() const { return folder_; }
  /// Null unless the link is open, and not held.
  [[nodiscard]] std::shared_ptr<Guest> guest() const;

  [[nodiscard]] UsageHistory& usage_history() { return usage_history_; }
  /// A reader can outlast the machine.
  [[nodiscard]] const std::shared_ptr<UsageMeter>& meter() const { return meter_; }

  /// Takes over the VM that a warm pool made for the sandbox, running and linked. False if there
  /// is none of that kind.
  Task<bool> claim(PoolKey kind);

  /// create(), boot(), wake() and run() each end with the guest running and linked.
  Task<void> create(Path image, MachineSize size, Identity identity, bool disk_only);
  Task<void> boot(MachineSize size, Identity identity);
  Task<void> wake(MachineSize size, Capacity::Priority priority, Identity identity);
  Task<void> run(Identity identity);

  /// Throws unless the guest's files are all on its disk. One that runs, and so has an `identity`,
  /// is asked to write them.
  Task<void> require_synced(std::optional<Identity> identity);
  /// Leaves a running guest paused, with its processes frozen and its caches written.
  Task<void> pause(Identity identity);
  /// Leaves the VM paused, with a memory image in its folder. `identity` is that of a guest that
  /// may still run. If `may_refuse`, the image must fit in the tenant's share of the disk.
  Task<void> save(std::optional<Identity> identity, bool may_refuse);
  /// Makes the new folder `image`. A guest with an `identity` stands still only while its changes
  /// are copied. Any other stays paused or suspended.
  Task<StoredBytes> capture(Path image, CapturePurpose purpose, std::optional<Identity> identity);
  /// Like capture() of a running guest, but it need not trim the disk, and it calls `on_copied`
  /// before the guest runs on.
  Task<StoredBytes> capture_step(Path image, Identity identity, bool trims,
                                 std::function<void()> on_copied);
  /// Captures a running guest, and leaves it paused.
  Task<StoredBytes> capture_and_stay(Path image, Identity identity);
  /// keep_running() and watch_paused() leave the VM alone while the result is kept.
  Task<Semaphore::Guard> take_turn() { return turns_.acquire(); }

  /// Pauses the VM, if there is one. With a size, it also takes the room for a wake, and keeps that
  /// through roll_back().
  Task<std::unique_ptr<Rollback>> prepare_rollback(Path image, Path draft,
                                                   std::optional<MachineSize> wakes_with);
  Task<void> roll_back(Rollback& prepared);
  /// Ends the process, and gives up its room on the host.
  Task<void> halt();

  /// Each watches the VM in that state until it is cancelled, and throws if the VM fails.
  Task<void> keep_running(Identity identity);
  Task<void> watch_paused();

  /// Gives up the room that a rollback has taken, since no wake follows.
  void forgo_wake() { lease_for_wake_.reset(); }

  /// While the host is short of room because of the guest, no step waits for its help. A pause is
  /// then neither synced nor frozen, and a stop or a capture fails.
  void set_urgent(bool is_urgent);

  /// Closes the link. The next one thaws whatever the guest has frozen.
  void unlink();
  /// Forgets all that it knows of the process, so that the next step looks afresh.
  void let_go();

 private:
  /// Like ask_patiently(), but gives up at once if set_urgent() is or becomes true.
  Task<std::optional<Error>> ask_guest(std::string what, Task<void> request);
  /// These have no deadline, unlike await_answer().
  Task<void> link(Identity identity);
  Task<void> ping(Identity identity);
  Task<void> watch_link();
  /// Returns why the guest may not have written its caches to its disk.
  Task<std::optional<Error>> flush(Identity identity);
  Task<void> set_mark(const char* name, bool is_set);
  Task<void> flush_and_trim(Identity identity);
  /// Returns why the guest's processes may not be frozen.
  Task<std::optional<Error>> freeze(Identity identity);
  Task<void> freeze_or_mark(Identity identity);
  Task<void> pause_process();
  Task<Capacity::CapturePermit> prepare_to_store(std::optional<Identity> identity);
  Task<void> pause_and_save();
  Task<std::unique_ptr<Capture>> copy_running(CapturePurpose purpose, Identity identity);
  /// Stores the copy while the guest is resumed.
  Task<StoredBytes> store_and_run(Capture& copied, Path image, Identity identity,
                                  std::optional<Capacity::CapturePermit> permit);
  Task<void> await_answer(Identity identity);
  Task<std::shared_ptr<Machine>> process();
  Task<void> start(MachineSize size, Capacity::Priority priority, Task<void> launch,
                   Identity identity);

  const Services& services_;
  Capacity& capacity_;
  WarmPool& pool_;
  SandboxNetwork& network_;
  std::string id_;
  std::string tenant_;
  Path folder_;
  Capacity::Lease lease_;
  Capacity::Lease lease_for_wake_;  ///< From the start of a rollback until the wake that follows.
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<Guest> guest_;
  UsageHistory usage_history_;
  std::shared_ptr<UsageMeter> meter_;
  bool is_urgent_ = false;
  Condition became_urgent_;
  Semaphore turns_;
};

bool is_death(const Error& error);

/// Gives a guest some time for `request`. Only warns of a failure, unless the VM has died.
Task<std::optional<Error>> ask_patiently(const Services& services, std::string sandbox,
                                         std::string what, Task<void> request);

}  // namespace airlock
