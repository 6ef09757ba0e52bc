#include "actors/effects/sandbox_runner.hpp"

#include <spdlog/spdlog.h>

#include "images/base_snapshot.hpp"

namespace airlock {
namespace {

// Keeps a guest that cuts its link at once from making the server spin.
constexpr Duration relink_delay{20};

}  // namespace

SandboxRunner::SandboxRunner(const Services& services, WarmPool& pool, Sandbox sandbox,
                             ActorHold hold)
    : services_(services),
      pool_(pool),
      sandbox_(std::move(sandbox)),
      hold_(std::move(hold)),
      folder_(services.data.sandboxes() / sandbox_.id) {}

bool SandboxRunner::has_work(const Sandbox& sandbox) {
  return sandbox.exists() && sandbox.phase != SandboxPhase::failed;
}

void SandboxRunner::observe(Sandbox sandbox, ActorHold hold) {
  const bool moved_on = sandbox.phase != sandbox_.phase;
  sandbox_ = std::move(sandbox);
  hold_ = std::move(hold);
  if (moved_on) interrupt_.emit(asio::cancellation_type::terminal);
}

std::shared_ptr<Guest> SandboxRunner::guest() const {
  return sandbox_.phase == SandboxPhase::running && guest_ && guest_->is_open() ? guest_ : nullptr;
}

Task<void> SandboxRunner::run() {
  while (has_work(sandbox_)) {
    const SandboxPhase phase = sandbox_.phase;
    const std::optional<Error> error = co_await error_from(interruptible(interrupt_, carry_out()));
    if (!error || sandbox_.phase != phase) continue;
    spdlog::warn("{} is {}, and will be tried again: {}", sandbox_.id, name_of(phase),
                 error->message);
    co_await error_from(interruptible(interrupt_, services_.runtime.clock.sleep(retry_delay)));
  }
  let_go();
}

Task<void> SandboxRunner::carry_out() {
  switch (sandbox_.phase) {
    case SandboxPhase::creating: co_return co_await create();
    case SandboxPhase::running: co_return co_await keep_linked();
    case SandboxPhase::deleting: co_return co_await remove();
    case SandboxPhase::absent:
    case SandboxPhase::failed:
    case SandboxPhase::deleted: co_return;
  }
}

Task<void> SandboxRunner::create() {
  const std::shared_ptr<void> priority = pool_.give_way();
  // No command has run in an earlier attempt, so nothing of it is worth keeping.
  let_go();
  co_await services_.vmm.remove(folder_);
  Provision provision;
  const std::optional<Error> error = co_await error_from(start_from_template(provision));
  if (!error) co_return co_await report(ReportProvisioned{provision});

  let_go();
  co_await services_.vmm.remove(folder_);
  const Errc code = error->code == Errc::link_lost ? Errc::operation_failed : error->code;
  co_await report(ReportFailure{code, reason_from(*error, "create_failed")});
}

Task<void> SandboxRunner::start_from_template(Provision& provision) {
  const Release release = co_await services_.templates.resolve(
      TemplateReference::parse(sandbox_.spec.template_reference));
  const RequestedSize& asked = sandbox_.spec.size;
  const MachineSize size{asked.vcpu.value_or(release.default_size.vcpu),
                         asked.memory_mib.value_or(release.default_size.memory_mib),
                         asked.disk_mib.value_or(release.default_size.disk_mib)};
  provision = {release.digest, size, services_.vmm.platform(), release.user};

  const Path image = co_await services_.templates.base_image(release, size);
  const Duration timeout = services_.settings.boot_timeout;
  co_await services_.runtime.clock.within(timeout, start_from_image(image),
                                          boot_timed_out(timeout));
}

Task<void> SandboxRunner::start_from_image(Path image) {
  machine_ = co_await pool_.take(image, folder_);
  if (!machine_) {
    co_await services_.vmm.clone(image, folder_);
    machine_ = co_await services_.vmm.restore(folder_);
  }
  co_await link();
}

Task<void> SandboxRunner::link() {
  co_await machine_->resume();
  guest_ = co_await machine_->connect(identity_of(sandbox_.id, sandbox_.incarnation));
  services_.watchers.notify(sandbox_.id);
}

Task<void> SandboxRunner::keep_linked() {
  while (!death_) {
    const std::optional<Error> error = co_await error_from(link_until_cut());
    if (!error) continue;
    // Trouble on the host's side, such as running out of descriptors, is no reason to end a guest.
    if (Reason reason = reason_from(*error, ""); !reason.code.empty()) death_ = std::move(reason);
    if (!death_) throw Failure(*error);
  }
  let_go();
  co_await services_.vmm.halt(folder_);
  co_await report(ReportFailure{.reason = *death_});
}

Task<void> SandboxRunner::link_until_cut() {
  if (!machine_) machine_ = co_await services_.vmm.adopt(folder_);
  if (!machine_) throw failure_from({"vmm_exited", "the VM ended while the server was down"});
  if (!guest()) co_await link();
  const std::shared_ptr<Guest> linked = guest_;
  if (const std::optional<std::string> violation = co_await linked->closed()) {
    throw failure_from(
        {"guest_protocol_violation", "the guest broke the link's protocol: " + *violation});
  }
  co_await services_.runtime.clock.sleep(relink_delay);
}

Task<void> SandboxRunner::remove() {
  let_go();
  co_await services_.vmm.remove(folder_);
  co_await services_.on_pool([this, id = sandbox_.id] { services_.secrets.erase_all_of(id); });
  co_await report(ReportRemoved{});
}

Task<void> SandboxRunner::report(SandboxCommand outcome) {
  co_await services_.entities.submit(sandbox_.id, std::move(outcome), {});
}

void SandboxRunner::let_go() {
  if (guest_) guest_->close();
  guest_.reset();
  machine_.reset();
}

}  // namespace airlock
