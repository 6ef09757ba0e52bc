#include "actors/runners/sandbox_runner.hpp"

#include <spdlog/spdlog.h>

#include "actors/runners/capacity/disk_accounts.hpp"
#include "actors/runners/forks.hpp"
#include "actors/runners/unfenced_time.hpp"
#include "events/reason_codes.hpp"
#include "images/base_snapshot.hpp"
#include "images/catalog/template_catalog.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

using Phase = SandboxPhase;

// Long enough to build a template, or to copy a large disk.
constexpr std::chrono::minutes transition_time_max{30};

Identity identity_in(const Sandbox& sandbox) {
  return identity_of(sandbox.id, sandbox.incarnation);
}

/// The name of the file that marks a stop or a rollback as past its point of no return.
std::string commit_mark(const Sandbox& sandbox) {
  if (sandbox.phase == Phase::stopping) return machine_file::stopped;
  return "rollback-" + std::to_string(sandbox.step);
}

/// Empty unless the guest ran when the transition began.
std::optional<Identity> identity_if_running(const Sandbox& sandbox) {
  return sandbox.origin == Phase::running ? std::optional(identity_in(sandbox)) : std::nullopt;
}

/// Whether the guest ran until this transition, and will not after it.
bool stops_running_guest(const Sandbox& sandbox) {
  if (sandbox.origin != Phase::running) return false;
  if (sandbox.phase == Phase::capturing) return !sandbox.operations.front().undo.empty();
  constexpr std::array stopping{Phase::pausing, Phase::suspending, Phase::stopping,
                                Phase::rolling_back, Phase::deleting};
  return std::ranges::count(stopping, sandbox.phase) > 0;
}

Task<void> catch_up(std::shared_ptr<RecordCollector> record, std::shared_ptr<Guest> guest) {
  co_await record->catch_up(std::move(guest));
}

Capacity::Priority priority_of_wake(const Sandbox& sandbox) {
  return sandbox.operations.front().by == Requester::move ? Capacity::Priority::move
                                                          : Capacity::Priority::wake;
}

/// Whether the host needs the operation, and not the tenant.
bool is_for_host(const OperationQueued& operation) {
  return is_system_requester(operation.by) || operation.reason.has_value();
}

/// Whether a transition must not wait for a guest, which may hang.
bool cannot_wait(const Sandbox& sandbox) {
  const bool kills = sandbox.phase == Phase::stopping && !stops_gracefully(sandbox);
  const bool discards = sandbox.phase == Phase::rolling_back;
  return kills || discards || sandbox.phase == Phase::deleting || has_imposed_operation(sandbox);
}

/// What a VMM says of a memory image that it cannot use ends in advice for a suspended sandbox.
void advise_on_snapshot(const Sandbox& sandbox, Error& error) {
  if (!code_in<ImageFault>(error)) return;
  const std::string fault = error.message.substr(0, error.message.rfind("; stop the sandbox"));
  if (sandbox.phase == Phase::creating && sandbox.ancestry && sandbox.ancestry->snapshot) {
    error.message = fault +
                    "; to boot from the snapshot's disk alone, create the sandbox with "
                    "--disk-only, or with \"disk_only\": true in the native API";
  } else if (sandbox.phase == Phase::creating && sandbox.ancestry && sandbox.ancestry->step) {
    error.message = fault + "; to boot from the step's disk alone, fork with disk_only";
  } else if (sandbox.phase == Phase::rolling_back && sandbox.operations.front().step) {
    error.message = fault + "; to boot from the step's disk alone, rewind with disk_only";
  } else if (sandbox.phase == Phase::rolling_back) {
    error.message = fault +
                    "; to boot from the snapshot's disk alone, roll back without "
                    "auto_restart, and then stop the sandbox and start it";
  }
}

/// Whether a new guest's mounts can differ from its sandbox's. A fork's child has its parent's.
Task<bool> may_lack_mounts(const Services& services, const Sandbox& sandbox) {
  const std::optional<Ancestry>& ancestry = sandbox.ancestry;
  if (!ancestry || ancestry->disk_only) co_return !sandbox.spec.volumes.empty();
  if (!ancestry->snapshot) co_return false;
  co_return !sandbox.spec.volumes.empty() ||
      !(co_await services.read<Sandbox>(ancestry->parent)).spec.volumes.empty();
}

Task<void> install_trust(std::shared_ptr<GuestTrust> trust, std::shared_ptr<Guest> guest) {
  Environment none;
  co_await error_from(trust->provide(std::move(guest), none));  // A command tries again.
}

}  // namespace

SandboxRunner::SandboxRunner(const Services& services, SharedHost host, Sandbox sandbox,
                             ActorHold hold)
    : services_(services),
      sandbox_(std::move(sandbox)),
      hold_(std::move(hold)),
      network_(services, host.dialer, sandbox_),
      machine_(services, host.capacity, host.pool, network_, sandbox_),
      activity_(services, sandbox_, machine_),
      steps_(services, sandbox_, machine_),
      points_(std::make_shared<RecoveryPoints>(services, sandbox_, machine_, network_)),
      record_(std::make_shared<RecordCollector>(services, sandbox_.id)),
      start_image_(services.data.start_images() / sandbox_.id),
      scratch_(services.data.scratch() / sandbox_.id) {
  machine_.set_urgent(has_imposed_operation(sandbox_));
}

bool SandboxRunner::has_work(const Sandbox& sandbox) { return !is_at_rest(sandbox); }

void SandboxRunner::observe(const Sandbox& sandbox, ActorHold hold) {
  const bool moved_on = sandbox.step != sandbox_.step;
  if (sandbox.spec.policy.stages != sandbox_.spec.policy.stages) activity_.note_update();
  sandbox_ = sandbox;
  hold_ = std::move(hold);
  network_.observe(sandbox_);
  machine_.meter()->observe(sandbox_);
  steps_.note_update();
  machine_.set_urgent(has_imposed_operation(sandbox_));
  // A recovery point is finished first, and then ends the phase itself.
  is_interrupt_due_ = is_interrupt_due_ || moved_on;
  if (is_interrupt_due_ && (!points_->is_copying() || cannot_wait(sandbox_))) {
    is_interrupt_due_ = false;
    interrupt_.emit(asio::cancellation_type::terminal);
  }
  // Ahead of any command, for the processes that run already. A build has none.
  if (sandbox_.tenant == builder_tenant) return;
  if (const std::shared_ptr<GuestTrust> before = trust_; guest() && trust() && trust_ != before) {
    spawn(services_.runtime.io, install_trust(trust_, guest()));
  }
}

std::shared_ptr<GuestTrust> SandboxRunner::trust() {
  if (!network_.intercepts()) return nullptr;
  if (!trust_ || trust_->incarnation() != sandbox_.incarnation) {
    trust_ = std::make_shared<GuestTrust>(services_, sandbox_, network_.authority());
  }
  return trust_;
}

std::shared_ptr<Guest> SandboxRunner::guest() const {
  // Work must not overtake an operation that waits for a step, nor reach a guest that a rewind
  // is about to replace.
  const bool serves = sandbox_.phase == Phase::capturing
                          ? sandbox_.operations.front().undo.empty()
                          : sandbox_.phase == Phase::running && sandbox_.operations.empty();
  return serves && !steps_.holds_work_back() ? machine_.guest() : nullptr;
}

Task<void> SandboxRunner::catch_up_record() const {
  return catch_up(record_, sandbox_.phase == Phase::running ? machine_.guest() : nullptr);
}

Task<void> SandboxRunner::run() {
  for (bool may_have_start_image = sandbox_.ancestry.has_value();
       has_work(sandbox_) || may_have_start_image;) {
    if (may_have_start_image && sandbox_.phase != Phase::creating) {
      may_have_start_image = false;
      co_await error_from(
          services_.vmm.remove(start_image_));  // The next start clears what this cannot.
      continue;
    }
    const std::uint64_t step = sandbox_.step;
    is_interrupt_due_ = false;
    const std::optional<Error> error =
        co_await error_from(interruptible(interrupt_, serve_phase(sandbox_)));
    if (!error || sandbox_.step != step) continue;
    spdlog::warn("{} is {}, and will be tried again: {}", sandbox_.id, name_of(sandbox_.phase),
                 error->message);
    machine_.let_go();
    co_await error_from(interruptible(interrupt_, services_.runtime.clock.sleep(retry_delay)));
  }
  machine_.let_go();
  machine_.forgo_wake();
}

Task<void> SandboxRunner::serve_phase(Sandbox sandbox) {
  ReportDone done{.step = sandbox.step};
  Task<void> effect = carry_out(sandbox, done);
  const bool settled = is_settled(sandbox.phase);
  const std::optional<Error> error = co_await error_from(
      settled ? std::move(effect)
              : within_unfenced_time(
                    services_, transition_time_max, std::move(effect),
                    failure_from({"operation_deadline_exceeded", "the operation took too long"})
                        .error()));
  if (!error) report_isolation(sandbox, done);
  SandboxCommand outcome = error ? co_await recover_from(sandbox, *error) : std::move(done);
  std::visit(
      [this](auto& report) {
        if constexpr (requires { report.usage; }) report.usage = machine_.meter()->remainder();
      },
      outcome);

  // The effect has happened, so only the report is tried again.
  while (co_await error_from(discard(services_.entities.submit(sandbox.id, outcome, {})))) {
    co_await services_.runtime.clock.sleep(retry_delay);
  }
}

Task<void> SandboxRunner::carry_out(const Sandbox& sandbox, ReportDone& done) {
  const Identity identity = identity_in(sandbox);
  if (sandbox.phase != Phase::rolling_back && sandbox.phase != Phase::restoring) {
    machine_.forgo_wake();
  }
  if (sandbox.phase != Phase::deleting) co_await network_.load();
  if (stops_running_guest(sandbox)) co_await record_->finish(machine_.guest());
  switch (sandbox.phase) {
    case Phase::creating:
      co_await network_.volumes().wake([](const Error& /*error*/) { return true; });
      co_await create(sandbox, done);
      if (co_await may_lack_mounts(services_, sandbox)) {
        if (const auto error = co_await network_.volumes().mount_in(machine_.guest()))
          throw Failure(*error);
      }
      co_return co_await claim_processes(sandbox, done);
    case Phase::starting: co_return co_await boot(sandbox, done);
    case Phase::running:
      co_return co_await either(machine_.keep_running(identity), activity_.run(), steps_.run(),
                                record_->run(machine_), while_it_has_a_vm(sandbox));
    case Phase::pausing: co_return co_await machine_.pause(identity);
    case Phase::paused:
      co_return co_await either(machine_.watch_paused(), while_it_has_a_vm(sandbox));
    case Phase::resuming:
      co_await services_.require_disk_share(sandbox.tenant, DiskClaim::run);
      co_return co_await machine_.run(identity);
    case Phase::suspending:
      co_await machine_.save(identity_if_running(sandbox),
                             !is_for_host(sandbox.operations.front()));
      co_return co_await machine_.halt();
    case Phase::restoring:
      // It must not take the room that its volumes need. Else its programs can wait for them.
      co_await network_.volumes().wake([&](const Error& error) {
        return is_lack_of_room(error) && !is_system_requester(sandbox.operations.front().by);
      });
      co_await machine_.wake(sandbox.provision->size, priority_of_wake(sandbox), identity);
      co_return co_await claim_processes(sandbox, done);
    case Phase::stopping: co_return co_await stop(sandbox);
    case Phase::capturing:
      if (!sandbox.operations.front().undo.empty()) co_return co_await keep_present(sandbox, done);
      co_return co_await finally(sandbox.operations.front().children.empty()
                                     ? checkpoint(sandbox, done)
                                     : fork(sandbox, done),
                                 services_.vmm.remove(scratch_));
    case Phase::rolling_back:
      co_return co_await finally(roll_back(sandbox), services_.vmm.remove(scratch_));
    case Phase::deleting: co_return co_await remove(sandbox);
    case Phase::absent:
    case Phase::suspended:
    case Phase::stopped:
    case Phase::failed:
    case Phase::deleted: co_return;
  }
}

Task<void> SandboxRunner::while_it_has_a_vm(const Sandbox& sandbox) {
  if (sandbox.spec.volumes.empty()) return either(machine_.meter()->run(), points_->run());
  return either(machine_.meter()->run(), points_->run(), network_.volumes().keep_awake());
}

// A VMM that has just started has this server's isolation, whatever the sandbox had before.
void SandboxRunner::report_isolation(const Sandbox& sandbox, ReportDone& done) const {
  const Isolation& isolation = services_.vmm.isolation();
  if (sandbox.phase == Phase::restoring && sandbox.provision->isolation != isolation) {
    done.provision = sandbox.provision;
  }
  if (done.provision) done.provision->isolation = isolation;
}

// Brings the host into line with the outcome that it returns. To have the effect tried again,
// throws.
Task<SandboxCommand> SandboxRunner::recover_from(const Sandbox& sandbox, Error error) {
  if (error.code == Errc::link_lost) error.code = Errc::operation_failed;
  advise_on_snapshot(sandbox, error);
  if (sandbox.phase == Phase::creating) {
    co_await machine_.halt();
    co_await services_.vmm.remove(machine_.folder());
    co_return ReportAbandoned{sandbox.step, error};
  }
  const bool must_end = sandbox.phase == Phase::stopping &&
                        (!stops_gracefully(sandbox) || co_await is_committed(sandbox));
  if (must_end || sandbox.phase == Phase::deleting) throw Failure(error);

  const bool can_sleep_on =
      (sandbox.phase == Phase::restoring || sandbox.phase == Phase::suspending) &&
      co_await services_.vmm.has_image(machine_.folder());
  if (can_sleep_on || sandbox.phase == Phase::starting) {
    co_await machine_.halt();
    if (sandbox.phase == Phase::suspending) co_return ReportDone{sandbox.step};
    co_return ReportAbandoned{sandbox.step, error};
  }
  const bool woke_unresponsive =
      sandbox.phase == Phase::restoring && reason_from(error, "").code == "boot_timeout";
  if (is_death(error) || woke_unresponsive) {
    co_await machine_.halt();
    spdlog::warn("{} has died: {}", sandbox.id, error.message);
    if (sandbox.phase == Phase::running || sandbox.origin == Phase::running)
      co_await record_->note_loss(error.message);
    co_return ReportDeath{sandbox.step, reason_from(error, "")};
  }
  // Trouble on the host's side, such as running out of descriptors, is no reason to end a guest.
  const bool past_return = sandbox.phase == Phase::restoring ||
                           (sandbox.phase == Phase::rolling_back && co_await is_committed(sandbox));
  if (is_settled(sandbox.phase) || past_return) throw Failure(error);
  machine_.unlink();
  co_return ReportAbandoned{sandbox.step, error};
}

Task<void> SandboxRunner::create(const Sandbox& sandbox, ReportDone& done) {
  Path image = start_image_;
  TemplateCatalog::Hold files;
  if (sandbox.ancestry) {
    done.provision = sandbox.ancestry->provision;
    if (sandbox.ancestry->disk_only) done.provision->platform = services_.vmm.platform();
  } else {
    const auto reference =
        TemplateReference::parse(sandbox.spec.template_reference, sandbox.tenant);
    files = services_.templates.hold(reference.name);
    const Release release = co_await services_.templates.resolve(reference);
    done.provision = {release.digest, sandbox.spec.size.over(release.default_size),
                      services_.vmm.platform(), release.user};
    done.provision->network = release.network;
    if (co_await machine_.claim(pool_key_of(release, done.provision->size))) co_return;
    image = co_await services_.templates.base_image(release, done.provision->size);
  }
  co_await machine_.create(image, done.provision->size, identity_in(sandbox),
                           sandbox.ancestry && sandbox.ancestry->disk_only);
}

// Neither a volume that is gone nor a file in its place may keep a user from the sandbox's disk.
Task<void> SandboxRunner::boot(const Sandbox& sandbox, ReportDone& done) {
  done.provision = sandbox.provision;
  done.provision->size = sandbox.spec.size.over(sandbox.provision->size);
  done.provision->platform = services_.vmm.platform();
  co_await network_.volumes().wake(
      [](const Error& error) { return error.code != Errc::not_found; });
  co_await machine_.boot(done.provision->size, identity_in(sandbox));
  if (sandbox.spec.volumes.empty()) co_return;
  if (const std::optional<Error> error = co_await network_.volumes().mount_in(machine_.guest()))
    spdlog::warn("{} starts without a volume: {}", sandbox.id, error->message);
}

Task<void> SandboxRunner::claim_processes(const Sandbox& sandbox, ReportDone& done) {
  if (!sandbox.inherits) co_return;
  const std::shared_ptr<Guest> linked = machine_.guest();
  if (!linked) throw Failure(Errc::link_lost, "the link to the guest was cut");
  const Duration timeout = services_.settings.boot_timeout;
  done.inherited = co_await services_.runtime.clock.within(
      timeout, inherited_processes(services_, sandbox, linked), boot_timed_out(timeout));
}

Task<void> SandboxRunner::stop(const Sandbox& sandbox) {
  if (stops_gracefully(sandbox)) {
    const std::optional<Error> error =
        co_await error_from(machine_.require_synced(identity_if_running(sandbox)));
    // An earlier attempt may have synced the guest and ended it.
    if (error && !co_await is_committed(sandbox)) throw Failure(*error);
    co_await services_.on_pool([&] {
      if (!exists(machine_.folder())) return;
      std::ignore = File(machine_.folder() / commit_mark(sandbox), O_WRONLY | O_CREAT);
      sync_path(machine_.folder());
    });
  }
  co_await machine_.halt();
  co_await services_.vmm.discard_image(machine_.folder());
}

Task<StoredBytes> SandboxRunner::capture(const Sandbox& sandbox, CapturePurpose purpose) {
  co_await services_.vmm.remove(scratch_);
  co_await services_.require_disk_share(sandbox.tenant, DiskClaim::store);
  const StoredBytes bytes =
      co_await machine_.capture(scratch_, purpose, identity_if_running(sandbox));
  if (services_.disk != nullptr) services_.disk->add(sandbox.tenant, bytes.own);
  co_return bytes;
}

Task<void> SandboxRunner::checkpoint(const Sandbox& sandbox, ReportDone& done) {
  const OperationQueued& operation = sandbox.operations.front();
  const Path stored = services_.data.snapshots() / operation.snapshot;
  co_await services_.vmm.remove(stored);
  done.stored = co_await capture(sandbox, CapturePurpose::snapshot);
  unreported_snapshot_ = operation.snapshot;
  if (operation.keeps_environment)
    co_await copy_environment(services_, sandbox, operation.snapshot);
  co_await services_.vmm.move(scratch_, stored);
}

Task<void> SandboxRunner::keep_present(const Sandbox& sandbox, ReportDone& done) {
  unreported_snapshot_ = sandbox.operations.front().undo;
  done.stored = co_await steps_.keep_present(sandbox, *unreported_snapshot_);
}

Task<void> SandboxRunner::fork(const Sandbox& sandbox, ReportDone& done) {
  const std::vector<std::string>& children = sandbox.operations.front().children;
  if (!co_await all_children_exist(services_, children)) {
    if (!co_await fork_has_begun(services_, children, scratch_)) {
      co_await prepare_fork_image(sandbox);
    }
    co_await create_children(services_, sandbox, scratch_);
  }
  const auto wait = [&]() -> Task<void> {
    done.failed_children = co_await await_children(services_, children);
  };
  if (sandbox.origin != Phase::running) co_return co_await wait();
  co_await machine_.run(identity_in(sandbox));
  co_await steps_.run_beside(wait());
}

Task<void> SandboxRunner::prepare_fork_image(const Sandbox& sandbox) {
  const std::optional<Snapshot> step = sandbox.source_of(sandbox.operations.front());
  if (!step) co_return co_await discard(capture(sandbox, CapturePurpose::fork));
  co_await services_.vmm.remove(scratch_);
  co_await services_.vmm.share(services_.data.snapshots() / step->id, scratch_);
}

// The mark is in the old folder before its VM is ended, and in the new one from the start. In
// between there is no disk.
Task<bool> SandboxRunner::is_committed(const Sandbox& sandbox) {
  co_return co_await services_.on_pool([&] {
    const Path& folder = machine_.folder();
    return exists(folder / commit_mark(sandbox)) || !exists(folder / machine_file::disk);
  });
}

Task<void> SandboxRunner::roll_back(const Sandbox& sandbox) {
  const OperationQueued& operation = sandbox.operations.front();
  const Snapshot snapshot = sandbox.source_of(operation).value();
  const bool boots = operation.disk_only || snapshot.is_disk_only();
  // Once there is no way back, the rollback must end even if the wake cannot.
  const bool checks_wake = operation.restart && !boots && !co_await is_committed(sandbox);
  co_await services_.vmm.remove(scratch_);
  const std::unique_ptr<Rollback> prepared = co_await machine_.prepare_rollback(
      services_.data.snapshots() / snapshot.id, scratch_,
      checks_wake ? std::optional(snapshot.provision.size) : std::nullopt);
  co_await services_.on_pool([&] {
    for (const Path& folder : {scratch_, machine_.folder()}) {
      if (!exists(folder)) continue;
      std::ignore = File(folder / commit_mark(sandbox), O_WRONLY | O_CREAT);
    }
    if (exists(machine_.folder())) sync_path(machine_.folder());
  });
  co_await machine_.roll_back(*prepared);
  if (boots) co_await services_.vmm.discard_image(machine_.folder());
}

Task<void> SandboxRunner::remove(const Sandbox& sandbox) {
  co_await machine_.halt();
  co_await services_.vmm.remove(machine_.folder());
  co_await services_.on_pool([&] { services_.secrets.erase_all_of(sandbox.id); });
  co_await services_.vmm.remove(start_image_);
  co_await services_.vmm.remove(scratch_);
  for (const Step& step : sandbox.steps.kept) {
    if (!step.pinned) co_await services_.vmm.remove(services_.data.snapshots() / step.snapshot);
  }
  if (unreported_snapshot_ && !sandbox.has_image(*unreported_snapshot_)) {
    co_await services_.on_pool([&] { services_.secrets.erase_all_of(*unreported_snapshot_); });
    co_await services_.vmm.remove(services_.data.snapshots() / *unreported_snapshot_);
  }
}

}  // namespace airlock
