// The part of WarmPool that decides when VMs are made and ended.
#include <ranges>

#include "actors/runners/pool/warm_pool_slot.hpp"

namespace airlock {
namespace {

/// How long a refill waits for a new sandbox's first command to end.
constexpr Duration first_command_timeout{1000};
/// Covers a create's commit, and the way of a first command's exit to its client.
constexpr Duration refill_quiet_time{50};
/// Under steady load, one VM is made after each wait of this length.
constexpr Duration refill_yield_max{2000};

}  // namespace

WarmPool::WarmPool(const Services& services, Capacity& capacity)
    : services_(services), capacity_(capacity), changed_(services.runtime.io) {
  capacity.on_host_short = [this] { shed_for_host(); };
}

Task<void> WarmPool::maintain() {
  while (!draining_) {
    const Instant now = services_.runtime.clock.now();
    next_look_.reset();
    std::erase_if(first_command_deadlines_, [&](const auto& entry) { return entry.second <= now; });
    shed_surplus(now);
    refill(now);
    const Alarm alarm =
        next_look_ ? services_.runtime.clock.after(*next_look_ - now, [this] { changed_.notify(); })
                   : Alarm();
    co_await changed_.wait();
  }
}

void WarmPool::look_again_at(Instant time) {
  next_look_ = std::min(time, next_look_.value_or(time));
}

void WarmPool::set_plans(const PoolPlans& plans) {
  std::erase_if(pools_, [&](const auto& pool) { return !plans.contains(pool.first); });
  for (const auto& [key, plan] : plans) {
    if (draining_) break;
    Pool& pool = pools_[key];
    pool.status.key = key;
    pool.status.plan = plan;
    pool.demand.set_limits(plan.enabled ? plan.limits : PoolLimits{});
  }
  for (const auto& [id, slot] : slots_) {
    if (slot->is_spare() && !pools_.contains(slot->vm.kind)) set_state(*slot, SlotState::leaving);
  }
  changed_.notify();
}

// A create that has been offered one of them goes on as if that had died.
void WarmPool::renew() {
  for (const auto& [id, slot] : slots_) set_state(*slot, SlotState::leaving);
}

std::vector<PoolStatus> WarmPool::statuses() const {
  std::vector<PoolStatus> all;
  for (const auto& [key, pool] : pools_) {
    PoolStatus& status = all.emplace_back(pool.status);
    status.target = pool.demand.target(services_.runtime.clock.now());
    status.warming = count(SlotState::warming, &key);
    status.ready = count(SlotState::ready, &key);
    const MachineLoad spare = spare_load(true);
    if (status.warming + status.ready < status.target &&
        !fits({spare.machines + 1, spare.memory_mib + key.size.memory_mib})) {
      status.error = "no room within --max-sandboxes and the memory budget";
    }
  }
  return all;
}

int WarmPool::count(SlotState state, const PoolKey* in) const {
  return static_cast<int>(std::ranges::count_if(slots_, [&](const auto& entry) {
    return entry.second->state == state && (in == nullptr || entry.second->vm.kind == *in);
  }));
}

MachineLoad WarmPool::spare_load(bool with_leaving) const {
  MachineLoad load;
  for (const auto& [id, slot] : slots_) {
    // One with a lease is counted among the sandboxes.
    if (slot->vm.lease || (slot->state == SlotState::leaving && !with_leaving)) continue;
    ++load.machines;
    load.memory_mib += slot->vm.kind.size.memory_mib;
  }
  return load;
}

bool WarmPool::fits(MachineLoad spare) const {
  const AdmissionSettings& limits = services_.settings.admission;
  const MachineLoad admitted = capacity_.load();
  return spare.machines == 0 || (admitted.machines + spare.machines <= limits.machines &&
                                 admitted.memory_mib + spare.memory_mib <= limits.memory_mib);
}

// The newest goes first, since it may still be warming.
bool WarmPool::dismiss_one(const PoolKey* from) {
  for (const auto& [id, slot] : std::views::reverse(slots_)) {
    if (!slot->is_spare() || (from != nullptr && slot->vm.kind != *from)) continue;
    set_state(*slot, SlotState::leaving);
    return true;
  }
  return false;
}

void WarmPool::shed_surplus(Instant now) {
  for (const auto& [id, slot] : slots_) {
    // An offer can come back to a pool that has gone.
    if (slot->is_spare() && !pools_.contains(slot->vm.kind)) set_state(*slot, SlotState::leaving);
  }
  for (const auto& [key, pool] : pools_) {
    const int held = count(SlotState::warming, &key) + count(SlotState::ready, &key);
    for (int surplus = held - pool.demand.target(now); surplus > 0; --surplus) dismiss_one(&key);
    if (const std::optional<Instant> fall = pool.demand.next_fall(now)) look_again_at(*fall);
  }
  while (!fits(spare_load(false)) && dismiss_one()) continue;
}

// Admission asks again every so often while the host is short, and each time half of them go.
void WarmPool::shed_for_host() {
  for (int left = (spare_load(false).machines + 1) / 2; left > 0; --left) dismiss_one();
}

Task<void> WarmPool::make_room() {
  if (slots_.empty()) co_return;
  changed_.notify();
  co_await changed_.until([this] { return fits(spare_load(true)); });
}

void WarmPool::refill(Instant now) {
  while (Pool* pool = neediest(now)) {
    if (!may_refill(now)) return;
    pool->demand.note_start(now);
    WarmVm vm{pool->status.key, services_.new_id(id_prefix::sandbox), services_.new_id("")};
    const auto slot = std::make_shared<Slot>(std::move(vm), Condition(services_.runtime.io));
    slots_.emplace(slot->vm.sandbox, slot);
    spawn(services_.runtime.io, tend(slot));
  }
  yielding_since_.reset();
}

// Of the pools that lack a VM and may start one, the one that has the fewest.
WarmPool::Pool* WarmPool::neediest(Instant now) {
  // Creates that wait while no VM is starting lack room, and have priority over refills.
  if (capacity_.waiting() > 0 && live_starts_ == 0) return nullptr;
  if (count(SlotState::warming) >= services_.settings.starts_at_once) return nullptr;
  const MachineLoad spare = spare_load(true);
  Pool* chosen = nullptr;
  int fewest = INT32_MAX;
  for (auto& [key, pool] : pools_) {
    const int warming = count(SlotState::warming, &key);
    const int held = warming + count(SlotState::ready, &key);
    if (held >= pool.demand.target(now) || warming >= pool.status.plan.limits.warming_max ||
        !fits({spare.machines + 1, spare.memory_mib + key.size.memory_mib})) {
      continue;
    }
    if (now < pool.demand.earliest_start()) {
      look_again_at(pool.demand.earliest_start());
    } else if (held < fewest) {
      fewest = held;
      chosen = &pool;
    }
  }
  return chosen;
}

bool WarmPool::may_refill(Instant now) {
  Instant quiet_at = quiet_at_;
  for (const auto& [id, awaited_until] : first_command_deadlines_)
    quiet_at = std::max(quiet_at, awaited_until);
  const int claims = count(SlotState::offered) + count(SlotState::waking) + count(SlotState::awake);
  if (live_starts_ + claims > 0) quiet_at = Instant::max();

  const bool is_warming = count(SlotState::warming) > 0;
  const Instant overdue_at = yielding_since_.value_or(now) + refill_yield_max;
  if (now >= quiet_at || now >= overdue_at) {
    yielding_since_.reset();
    return true;
  }
  if (!is_warming && !yielding_since_) yielding_since_ = now;
  look_again_at(std::min(quiet_at, overdue_at));
  return false;
}

WarmPool::Precedence WarmPool::give_way(const std::string& sandbox) {
  if (pools_.empty()) return {};
  ++live_starts_;
  return Precedence([this, sandbox] {
    --live_starts_;
    first_command_deadlines_[sandbox] = services_.runtime.clock.now() + first_command_timeout;
    changed_.notify();
  });
}

void WarmPool::stay_quiet() { quiet_at_ = services_.runtime.clock.now() + refill_quiet_time; }

void WarmPool::note_command_end(const std::string& sandbox) {
  if (first_command_deadlines_.erase(sandbox) == 0) return;
  stay_quiet();
  changed_.notify();
}

void WarmPool::note_halt(const std::string& sandbox) {
  first_command_deadlines_.erase(sandbox);
  if (!pools_.empty()) changed_.notify();
}

}  // namespace airlock
