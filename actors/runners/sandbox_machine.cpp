#include "actors/runners/sandbox_machine.hpp"

#include <spdlog/spdlog.h>

#include "actors/runners/capacity/disk_accounts.hpp"
#include "actors/runners/held_disks.hpp"
#include "actors/runners/unfenced_time.hpp"
#include "events/reason_codes.hpp"
#include "images/base_snapshot.hpp"
#include "vmm-adapter/link/disk_requests.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_gauge.hpp"

namespace airlock {
namespace {

constexpr std::chrono::seconds guest_timeout{30};
// A trim briefly freezes the guest's filesystem, so below this size only a capture asks for one.
constexpr std::int64_t untrimmed_bytes_max = 4 * 1024 * 1024;

// Keeps a guest that cuts its link at once from making the server spin.
constexpr Duration relink_delay{20};
constexpr Duration handshake_retry_delay{200};
// A reset of vsock can swallow a handshake without ending its connection.
constexpr std::chrono::seconds first_handshake_timeout{15};

Failure not_frozen(const std::string& cause) {
  return {Errc::operation_failed,
          "the guest did not freeze its processes, so its copies would draw the same randomness: " +
              cause};
}

Failure not_synced(const std::string& cause) {
  return failure_from({"sync_failed",
                       "the sandbox was not stopped, since its guest has not written all its files "
                       "to its disk: " +
                           cause + "; a kill gives up those files"});
}

}  // namespace

bool is_death(const Error& error) { return code_in<Death>(error).has_value(); }

Task<std::optional<Error>> ask_patiently(const Services& services, std::string sandbox,
                                         std::string what, Task<void> request) {
  const std::optional<Error> error = co_await error_from(services.runtime.clock.within(
      guest_timeout, std::move(request), {Errc::not_ready, "it did not answer"}));
  if (error && is_death(*error)) throw Failure(*error);
  if (error) spdlog::warn("{} did not {}: {}", sandbox, what, error->message);
  co_return error;
}

SandboxMachine::SandboxMachine(const Services& services, Capacity& capacity, WarmPool& pool,
                               SandboxNetwork& network, const Sandbox& sandbox)
    : services_(services),
      capacity_(capacity),
      pool_(pool),
      network_(network),
      id_(sandbox.id),
      tenant_(sandbox.tenant),
      folder_(services.data.sandboxes() / sandbox.id),
      meter_(std::make_shared<UsageMeter>(services, sandbox)),
      became_urgent_(services.runtime.io),
      turns_(services.runtime.io, 1) {
  if (holds_machine(sandbox)) lease_ = capacity.count(tenant_, sandbox.provision->size);
}

void SandboxMachine::set_urgent(bool is_urgent) {
  is_urgent_ = is_urgent;
  if (is_urgent) became_urgent_.notify();
}

Task<std::optional<Error>> SandboxMachine::ask_guest(std::string what, Task<void> request) {
  const Error no_time{Errc::not_ready, "the host is too short of disk or memory to wait for it"};
  if (is_urgent_) co_return no_time;
  const auto give_up = [&]() -> Task<void> {
    co_await became_urgent_.until([this] { return is_urgent_; });
    throw Failure(no_time);
  };
  co_return co_await ask_patiently(services_, id_, std::move(what),
                                   either(std::move(request), give_up()));
}

std::shared_ptr<Guest> SandboxMachine::guest() const {
  return guest_ && guest_->is_open() && !guest_->is_held() ? guest_ : nullptr;
}

Task<void> SandboxMachine::start(MachineSize size, Capacity::Priority priority, Task<void> launch,
                                 Identity identity) {
  const Semaphore::Guard permit =
      co_await capacity_.permit_to_start(lease_, tenant_, size, priority);
  const WarmPool::Precedence precedence = pool_.give_way(id_);
  co_await pool_.make_room();
  const auto launch_and_link = [&]() -> Task<void> {
    co_await std::move(launch);
    co_await link(identity);
  };
  const Duration timeout = services_.settings.boot_timeout;
  co_await within_unfenced_time(services_, timeout, launch_and_link(), boot_timed_out(timeout));
}

Task<bool> SandboxMachine::claim(PoolKey kind) {
  std::optional<WarmVm> vm = co_await pool_.take(id_, std::move(kind));
  if (!vm) co_return false;
  const WarmPool::Precedence precedence = pool_.give_way(id_);
  lease_ = std::move(vm->lease);
  machine_ = std::move(vm->machine);
  guest_ = std::move(vm->guest);
  if (vm->gate) network_.open(std::move(*vm->gate));
  services_.watchers.notify(id_);
  co_return true;
}

Task<void> SandboxMachine::create(Path image, MachineSize size, Identity identity, bool disk_only) {
  // No command has run in an earlier attempt, so nothing of it is worth keeping.
  let_go();
  co_await services_.vmm.remove(folder_);
  const auto launch = [&]() -> Task<void> {
    // Only now, since the copies that were ahead of it may have taken the tenant's room.
    co_await services_.require_disk_share(tenant_, DiskClaim::create);
    co_await services_.vmm.clone(image, folder_);
    machine_ = co_await (disk_only ? services_.vmm.boot(folder_, size, BootPurpose::sandbox)
                                   : services_.vmm.restore(folder_));
  };
  co_await start(size, Capacity::Priority::create, launch(), std::move(identity));
}

Task<void> SandboxMachine::boot(MachineSize size, Identity identity) {
  const auto launch = [&]() -> Task<void> {
    machine_ = co_await services_.vmm.boot(folder_, size, BootPurpose::sandbox);
  };
  co_await halt();
  co_await services_.require_disk_share(tenant_, DiskClaim::boot);
  co_await services_.on_pool([this] {
    remove_path(folder_ / machine_file::stopped);
    take_sole_hold_of_disk(folder_);
  });
  co_await start(size, Capacity::Priority::wake, launch(), std::move(identity));
}

Task<void> SandboxMachine::wake(MachineSize size, Capacity::Priority priority, Identity identity) {
  if (!co_await services_.vmm.has_image(folder_)) {
    // An earlier attempt got as far as running the guest.
    if (!lease_) lease_ = capacity_.count(tenant_, size);
    co_await pool_.make_room();  // It may have filled up before the VM was counted.
    const Duration timeout = services_.settings.boot_timeout;
    co_return co_await within_unfenced_time(services_, timeout, link(identity),
                                            boot_timed_out(timeout));
  }
  const auto launch = [&]() -> Task<void> { machine_ = co_await services_.vmm.restore(folder_); };
  co_await halt();
  co_await services_.require_disk_share(tenant_, DiskClaim::run);
  lease_ = std::exchange(lease_for_wake_, {});
  co_await services_.on_pool([this] { take_sole_hold_of_disk(folder_); });
  co_await start(size, priority, launch(), std::move(identity));
}

Task<std::shared_ptr<Machine>> SandboxMachine::process() {
  if (!machine_) machine_ = co_await services_.vmm.adopt(folder_);
  if (machine_) co_return machine_;
  throw failure_from(
      reason_of(Death::vm_lost,
                "the VM was gone when the server looked for it, as after a reboot of the host"));
}

Task<void> SandboxMachine::link(Identity identity) {
  Duration time_limit = first_handshake_timeout;
  while (!guest()) {
    const std::shared_ptr<Machine> machine = co_await process();
    std::shared_ptr<Guest> linked;
    const auto resume_and_connect = [&]() -> Task<void> {
      // The watchdog takes a moment to find a process that is new.
      while (co_await is_fenced_now(services_)) {
        co_await services_.runtime.clock.sleep(handshake_retry_delay);
      }
      co_await machine->resume();
      const auto connect = [&]() -> Task<void> { linked = co_await machine->connect(identity); };
      if (co_await services_.runtime.clock.finishes_within(time_limit, connect())) co_return;
      time_limit *= 2;
      spdlog::warn("{} has not answered a handshake, and gets another", id_);
      co_await machine->pause();  // Only a resume unblocks the vsock of some Firecrackers.
      throw Failure(Errc::link_lost, "the guest did not answer");
    };
    try {
      co_await together(network_.open(folder_), resume_and_connect());
      guest_ = std::move(linked);
      services_.watchers.notify(id_);
      co_return;
    } catch (const Failure& failure) {
      if (failure.code() != Errc::link_lost || is_death(failure.error())) throw;
    }
    co_await services_.runtime.clock.sleep(handshake_retry_delay);
  }
}

Task<void> SandboxMachine::run(Identity identity) {
  if (!guest()) co_await await_answer(std::move(identity));
}

Task<void> SandboxMachine::set_mark(const char* name, bool is_set) {
  co_await services_.on_pool([&] {
    if (!exists(folder_) || exists(folder_ / name) == is_set) return;
    if (!is_set) return remove_path(folder_ / name);
    std::ignore = File(folder_ / name, O_WRONLY | O_CREAT);
    sync_path(folder_);
  });
}

Task<std::optional<Error>> SandboxMachine::flush(Identity identity) {
  const auto link_and_sync = [&]() -> Task<void> {
    co_await link(identity);
    const std::shared_ptr<Guest> linked = guest_;
    co_await linked->call(protocol::sync_op, Json::object(), {});
  };
  std::optional<Error> error = co_await ask_guest("sync its disk", link_and_sync());
  co_await set_mark(machine_file::unsynced, error.has_value());
  co_return error;
}

Task<void> SandboxMachine::require_synced(std::optional<Identity> identity) {
  if (identity) {
    // A sync that finds no room freezes the guest, or makes it drop what it could not write.
    co_await services_.require_disk_room();
    std::optional<Error> error = co_await flush(*identity);
    // Processes write on until they are frozen, and the freeze syncs that too.
    if (!error) error = co_await freeze(*identity);
    co_await services_.require_disk_room();
    if (!error) co_return;
    throw not_synced(error->message);
  }
  if (co_await services_.on_pool([this] { return exists(folder_ / machine_file::unsynced); })) {
    throw not_synced("that failed when it last ran, so wake it and try again");
  }
}

Task<void> SandboxMachine::flush_and_trim(Identity identity) {
  co_await flush(std::move(identity));
  const std::shared_ptr<Guest> linked = guest();
  const std::shared_ptr<Machine> machine = machine_;
  if (!linked || !machine) co_return;
  const auto trim = [&]() -> Task<void> { co_await machine->trim(co_await usage_of(*linked), 0); };
  co_await ask_guest("trim its disk", trim());
}

Task<std::optional<Error>> SandboxMachine::freeze(Identity identity) {
  const auto link_and_freeze = [&]() -> Task<void> {
    co_await link(identity);
    const std::shared_ptr<Machine> machine = co_await process();
    co_await machine->freeze();
  };
  co_return co_await ask_guest("freeze its processes", link_and_freeze());
}

// A guest that hangs can still be paused.
Task<void> SandboxMachine::freeze_or_mark(Identity identity) {
  const bool has_failed = (co_await freeze(std::move(identity))).has_value();
  co_await set_mark(machine_file::unfrozen, has_failed);
}

Task<void> SandboxMachine::pause_process() {
  const std::shared_ptr<Machine> machine = co_await process();
  co_await machine->pause();
}

Task<void> SandboxMachine::pause(Identity identity) {
  co_await flush_and_trim(identity);
  co_await freeze_or_mark(std::move(identity));
  co_await pause_process();
}

Task<Capacity::CapturePermit> SandboxMachine::prepare_to_store(std::optional<Identity> identity) {
  co_await services_.require_disk_room();
  if (identity) co_await flush_and_trim(*identity);
  co_return co_await capacity_.permit_to_capture(tenant_);
}

Task<void> SandboxMachine::pause_and_save() {
  co_await pause_process();
  const std::shared_ptr<Machine> machine = machine_;
  co_await machine->save();
}

Task<void> SandboxMachine::save(std::optional<Identity> identity, bool may_refuse) {
  if (co_await services_.vmm.has_image(folder_)) co_return;
  const Capacity::CapturePermit permit = co_await prepare_to_store(identity);
  if (services_.disk != nullptr) {
    const std::int64_t mib = co_await services_.on_pool([this] { return resident_mib(folder_); });
    co_await services_.disk->book_suspend(tenant_, mib * bytes_per_mib, may_refuse);
  }
  if (identity) co_await freeze_or_mark(*identity);
  co_await pause_and_save();
}

Task<StoredBytes> SandboxMachine::capture(Path image, CapturePurpose purpose,
                                          std::optional<Identity> identity) {
  Capacity::CapturePermit permit = co_await prepare_to_store(identity);
  if (identity) {
    const std::unique_ptr<Capture> copied = co_await copy_running(purpose, *identity);
    co_return co_await store_and_run(*copied, image, *identity, std::move(permit));
  }
  if (purpose != CapturePurpose::disk) {
    if (co_await services_.on_pool([this] { return exists(folder_ / machine_file::unfrozen); })) {
      throw not_frozen("it was paused without that; let it run, and try again");
    }
    if (!co_await services_.vmm.has_image(folder_)) co_await pause_and_save();
  }
  const std::unique_ptr<Capture> resting = co_await services_.vmm.capture(folder_, purpose);
  co_return co_await resting->store(image);
}

Task<StoredBytes> SandboxMachine::capture_and_stay(Path image, Identity identity) {
  const Capacity::CapturePermit permit = co_await prepare_to_store(std::nullopt);
  const std::unique_ptr<Capture> copied = co_await copy_running(CapturePurpose::snapshot, identity);
  co_return co_await copied->store(image);
}

Task<StoredBytes> SandboxMachine::capture_step(Path image, Identity identity, bool trims,
                                               std::function<void()> on_copied) {
  Capacity::CapturePermit permit =
      co_await prepare_to_store(trims ? std::optional(identity) : std::nullopt);
  std::unique_ptr<Capture> copied;
  const auto copy = [&]() -> Task<void> {
    copied = co_await copy_running(CapturePurpose::snapshot, identity);
  };
  if (const std::optional<Error> error = co_await error_from(copy())) {
    if (guest()) unlink();  // A held link is resumed instead.
    if (!is_death(*error)) co_await run(identity);
    throw Failure(*error);
  }
  on_copied();
  co_return co_await store_and_run(*copied, image, identity, std::move(permit));
}

Task<std::unique_ptr<Capture>> SandboxMachine::copy_running(CapturePurpose purpose,
                                                            Identity identity) {
  if (const auto error = co_await freeze(std::move(identity))) throw not_frozen(error->message);
  if (const std::shared_ptr<Guest> linked = guest()) {
    co_await ask_guest("hold its link", linked->hold());
  }
  co_await pause_process();
  const std::shared_ptr<Machine> machine = machine_;
  co_return co_await machine->capture(purpose);
}

Task<StoredBytes> SandboxMachine::store_and_run(Capture& copied, Path image, Identity identity,
                                                std::optional<Capacity::CapturePermit> permit) {
  StoredBytes bytes;
  const auto store = [&]() -> Task<void> { bytes = co_await copied.store(image); };
  std::optional<Error> error;
  // A failure must not cut the resume short, and a slow guest must not keep the permit held.
  const auto store_apart = [&]() -> Task<void> {
    error = co_await error_from(store());
    permit.reset();
  };
  co_await both(run(identity), store_apart());
  if (error) throw Failure(*error);
  co_return bytes;
}

Task<std::unique_ptr<Rollback>> SandboxMachine::prepare_rollback(
    Path image, Path draft, std::optional<MachineSize> wakes_with) {
  if (wakes_with && !lease_) {
    co_await capacity_.reserve(lease_for_wake_, tenant_, *wakes_with, Capacity::Priority::wake);
  } else if (wakes_with) {
    lease_for_wake_ = lease_;
  }
  const Capacity::CapturePermit permit = co_await capacity_.permit_to_capture(tenant_);
  // A VM that has died writes no more than one that is paused.
  if (const std::optional<Error> error = co_await error_from(pause_process())) {
    if (!is_death(*error)) throw Failure(*error);
  }
  co_return co_await services_.vmm.prepare_rollback(image, folder_, draft, wakes_with.has_value());
}

Task<void> SandboxMachine::roll_back(Rollback& prepared) {
  co_await halt();
  co_await prepared.apply();
}

Task<void> SandboxMachine::halt() {
  let_go();
  co_await pool_.give_up(id_);
  co_await meter_->close();
  co_await services_.vmm.halt(folder_);
  lease_.reset();
  pool_.note_halt(id_);
}

Task<void> SandboxMachine::keep_running(Identity identity) {
  const Duration interval = services_.settings.boot_timeout / 2;
  for (;;) {
    if (guest_) co_await services_.runtime.clock.finishes_within(interval, watch_link());
    const Semaphore::Guard turn = co_await take_turn();
    co_await await_answer(identity);
    // Apart from the ping, since a guest with much to write out is slow at this, and not dead.
    const std::shared_ptr<Machine> machine = machine_;
    const std::deque<UsageSample>& samples = usage_history_.samples();
    if (machine && guest() && !samples.empty()) {
      co_await ask_patiently(services_, id_, "trim its disk",
                             machine->trim(samples.back().usage, untrimmed_bytes_max));
    }
  }
}

Task<void> SandboxMachine::await_answer(Identity identity) {
  const Duration time_limit = services_.settings.boot_timeout;
  for (int silences = 0; silences < 2;) {
    if (co_await services_.runtime.clock.finishes_within(time_limit, ping(identity))) co_return;
    // A guest that a full disk, a backup or the fence has frozen is not to blame.
    const bool excused = co_await is_fenced_now(services_) || co_await services_.on_pool([this] {
      return services_.host_room().disk_mib < 2 * disk_floor_mib || is_frozen(services_.data, id_);
    });
    silences = excused ? 0 : silences + 1;
  }
  throw failure_from(reason_of(Death::guest_unresponsive, "the guest stopped answering"));
}

Task<void> SandboxMachine::ping(Identity identity) {
  const std::shared_ptr<Guest> linked = guest();
  if (!linked) co_return co_await link(std::move(identity));
  try {
    const protocol::Usage usage = co_await usage_of(*linked);
    usage_history_.add({services_.runtime.clock.now(), usage});
  } catch (const Failure&) {
    co_return;  // A refusal is an answer too, and watch_link() finds out why a link was cut.
  }
}

Task<void> SandboxMachine::watch_link() {
  const std::shared_ptr<Guest> linked = guest_;
  if (const std::optional<std::string> violation = co_await linked->closed()) {
    throw failure_from(reason_of(Death::guest_protocol_violation,
                                 "the guest broke the link's protocol: " + *violation));
  }
  co_await services_.runtime.clock.sleep(relink_delay);
}

Task<void> SandboxMachine::watch_paused() {
  std::shared_ptr<Machine> machine;
  {
    const Semaphore::Guard turn = co_await take_turn();
    machine = co_await process();
    co_await machine->pause();
  }
  throw failure_from(co_await machine->death());
}

void SandboxMachine::unlink() {
  if (guest_) guest_->close();
  guest_.reset();
}

void SandboxMachine::let_go() {
  unlink();
  machine_.reset();
  network_.close();
}

}  // namespace airlock
