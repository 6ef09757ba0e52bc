// The part of WarmPool that takes one VM from its warm-up to its sandbox.
#include <spdlog/spdlog.h>

#include "actors/runners/pool/warm_pool_slot.hpp"
#include "images/catalog/template_catalog.hpp"

namespace airlock {
namespace {

// Beyond what admission asks for, so that a pool is not filled only to be emptied again.
constexpr std::int64_t pool_disk_margin_mib = 256;

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer does not fail.
WarmPool::Offer::~Offer() {
  if (slot_->state == SlotState::offered) {
    slot_->vm.lease.reset();
    pool_.set_state(*slot_, SlotState::ready);
  } else if (!confirmed_ && slot_->state != SlotState::taken) {
    // The log may have the VM's id after all, so it cannot be offered to another sandbox.
    pool_.set_state(*slot_, SlotState::leaving);
  }
}

const std::string& WarmPool::Offer::sandbox() const { return slot_->vm.sandbox; }

const std::string& WarmPool::Offer::incarnation() const { return slot_->vm.incarnation; }

void WarmPool::Offer::accept() {
  if (slot_->state == SlotState::offered) pool_.set_state(*slot_, SlotState::waking);
}

Task<std::unique_ptr<WarmPool::Offer>> WarmPool::offer(std::string tenant,
                                                       std::string template_reference,
                                                       RequestedSize size) {
  if (pools_.empty()) co_return nullptr;
  stay_quiet();
  const auto reference = TemplateReference::parse(template_reference, tenant);
  const TemplateCatalog* catalog = services_.templates.catalog();
  const bool is_stock = catalog != nullptr ? catalog->means_stock({tenant, reference.name})
                                           : is_stock_name(reference.name);
  const std::string owner = is_stock ? "" : tenant;
  // A template that has a pool is built, so resolving it does not keep the create waiting.
  const auto nearest = pools_.lower_bound({owner, reference.name});
  if (nearest == pools_.end() || nearest->first.tenant != owner ||
      nearest->first.template_name != reference.name) {
    co_return nullptr;
  }
  Release release;
  const auto resolve = [&]() -> Task<void> {
    release = co_await services_.templates.resolve(reference);
  };
  // No pool is kept of a stock template's other tags, which may not be built.
  if (is_stock && reference.tag != "latest") co_return nullptr;
  if (co_await error_from(resolve())) co_return nullptr;  // The create's operation will say why.
  const PoolKey key = pool_key_of(release, size.over(release.default_size));
  const auto pool = pools_.find(key);
  if (pool == pools_.end() || !pool->second.status.plan.enabled) co_return nullptr;

  for (const auto& [id, slot] : slots_) {
    if (slot->state != SlotState::ready || slot->vm.kind != key) continue;
    slot->vm.lease = capacity_.admit_at_once(tenant, key.size);
    if (!slot->vm.lease) break;
    set_state(*slot, SlotState::offered);
    auto offered = std::make_unique<Offer>(*this, slot);
    if (co_await error_from(capacity_.confirm_quota(tenant, key.size))) break;
    co_return offered;
  }
  co_return nullptr;
}

Task<std::optional<WarmVm>> WarmPool::take(std::string sandbox, PoolKey kind) {
  // Only here is it certain that the create was neither refused nor a repeat.
  if (const auto pool = pools_.find(kind);
      pool != pools_.end() && pool->second.status.plan.enabled) {
    pool->second.demand.note_create(services_.runtime.clock.now());
    if (!slots_.contains(sandbox)) ++pool->second.status.missed;
    changed_.notify();
  }
  if (!slots_.contains(sandbox)) co_return std::nullopt;
  const std::shared_ptr<Slot> slot = slots_.at(sandbox);
  co_await slot->changed.until([&] { return slot->state != SlotState::waking; });
  if (slot->state != SlotState::awake || slot->vm.kind != kind) {
    co_await give_up(sandbox);
    co_return std::nullopt;
  }
  if (const auto pool = pools_.find(kind); pool != pools_.end()) ++pool->second.status.claimed;
  set_state(*slot, SlotState::taken);
  slots_.erase(sandbox);
  stale_marks_.push_back(sandbox);
  // The offer may still be asked for the ids.
  WarmVm& vm = slot->vm;
  co_return WarmVm{.machine = std::move(vm.machine),
                   .guest = std::move(vm.guest),
                   .gate = std::move(vm.gate),
                   .lease = std::move(vm.lease)};
}

Task<void> WarmPool::give_up(std::string sandbox) {
  if (!slots_.contains(sandbox)) co_return;
  set_state(*slots_.at(sandbox), SlotState::leaving);
  co_await changed_.until([&] { return !slots_.contains(sandbox); });
}

void WarmPool::set_state(Slot& slot, SlotState state) {
  slot.state = state;
  slot.changed.notify();
  changed_.notify();
}

Task<void> WarmPool::tend(std::shared_ptr<Slot> slot) {
  if (slot->state == SlotState::warming) co_await warm_up(*slot);
  co_await keep_ready(*slot);
  if (slot->state == SlotState::waking) co_await wake(*slot);
  co_await slot->changed.until([&] { return slot->state != SlotState::awake; });
  if (slot->state == SlotState::leaving) co_await clear_away(*slot);
}

Task<void> WarmPool::warm_up(Slot& slot) {
  const auto prepare = [&]() -> Task<void> {
    co_await remove_warm_marks(services_, std::exchange(stale_marks_, {}));
    const AdmissionSettings& limits = services_.settings.admission;
    const HostRoom room = co_await services_.on_pool(services_.host_room);
    if (room.memory_mib < services_.memory_reserve_mib(room) + slot.vm.kind.size.memory_mib ||
        room.disk_mib < limits.free_disk_mib + pool_disk_margin_mib) {
      throw Failure(Errc::capacity_unavailable, "the host has too little memory or disk to spare");
    }
    co_await slot.vm.prepare(services_);
  };
  const std::optional<Error> error = co_await slot.in_this_state(prepare());
  if (slot.state != SlotState::warming) co_return;
  set_state(slot, error ? SlotState::leaving : SlotState::ready);
  Pool& pool = pools_.at(slot.vm.kind);
  if (!error) {
    pool.demand.note_success();
    pool.status.error.reset();
    co_return;
  }
  if (pool.status.error != error->message) {
    spdlog::warn("cannot warm a VM of {}: {}", slot.vm.kind.template_name, error->message);
  }
  pool.demand.note_failure(services_.runtime.clock.now());
  pool.status.error = error->message;
}

Task<void> WarmPool::keep_ready(Slot& slot) {
  const auto is_parked = [&] {
    return slot.state == SlotState::ready || slot.state == SlotState::offered;
  };
  for (bool died = false; is_parked();) {
    const auto watch = [&]() -> Task<void> {
      const Reason reason = co_await slot.vm.machine->death();
      spdlog::warn("a VM in a warm pool has died: {}", reason.message);
      died = true;
    };
    const bool failed = (co_await slot.in_this_state(watch())).has_value();
    if ((died || failed) && is_parked()) set_state(slot, SlotState::leaving);
  }
}

Task<void> WarmPool::wake(Slot& slot) {
  const auto require_room = [this]() -> Task<void> {
    if (co_await capacity_.host_has_room()) co_return;
    throw Failure(Errc::capacity_unavailable, "the host has too little memory or disk left");
  };
  const std::optional<Error> error =
      co_await slot.in_this_state(together(require_room(), slot.vm.wake(services_)));
  if (slot.state != SlotState::waking) co_return;
  if (error) spdlog::warn("{} cannot have its warm VM: {}", slot.vm.sandbox, error->message);
  set_state(slot, error ? SlotState::leaving : SlotState::awake);
}

Task<void> WarmPool::clear_away(Slot& slot) {
  while (const std::optional<Error> error = co_await error_from(slot.vm.remove(services_))) {
    spdlog::warn("cannot remove a VM of a warm pool: {}", error->message);
    if (draining_) break;  // The next start clears it.
    co_await services_.runtime.clock.sleep(retry_delay);
  }
  slot.vm.lease.reset();
  slots_.erase(slot.vm.sandbox);
  changed_.notify();
}

Task<void> WarmPool::drain() {
  draining_ = true;
  set_plans({});
  co_await changed_.until([this] {
    while (dismiss_one()) continue;  // An offer can come back.
    return slots_.empty();
  });
  co_await remove_warm_marks(services_, std::exchange(stale_marks_, {}));
}

}  // namespace airlock
