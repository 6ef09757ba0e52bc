#include "actors/runners/capacity/capacity.hpp"

#include <fmt/format.h>

#include "actors/rules/share_rules.hpp"
#include "actors/runners/cluster_seams.hpp"

namespace airlock {
namespace {

// Nothing announces that the host has more memory or disk free.
constexpr Duration host_poll_interval{500};

Error no_room(std::string message) {
  return {Errc::capacity_unavailable, std::move(message), {{"reason", "node_memory_capacity"}}};
}

}  // namespace

Task<void> Capacity::reserve(Lease& lease, std::string tenant, MachineSize size,
                             Priority priority) {
  if (lease) co_return;
  Lease admitted = co_await admit(tenant, size, priority);
  if (priority != Priority::move) co_await confirm_quota(tenant, size);
  lease = std::move(admitted);
}

Task<Semaphore::Guard> Capacity::permit_to_start(Lease& lease, std::string tenant, MachineSize size,
                                                 Priority priority) {
  for (;; lease.reset()) {
    co_await reserve(lease, tenant, size, priority);
    Semaphore::Guard permit = co_await starts_.acquire(tenant);
    // Those ahead in a burst may have used up what was free when this one was admitted.
    if (co_await host_has_room(priority)) co_return permit;
  }
}

Task<Capacity::CapturePermit> Capacity::permit_to_capture(std::string tenant) {
  const int share = std::max(services_.settings.starts_at_once / 2, 1);
  std::erase_if(tenants_captures_, [](const auto& entry) { return entry.second.use_count() == 1; });
  std::shared_ptr<Semaphore>& entry = tenants_captures_[tenant];
  if (!entry) entry = std::make_shared<Semaphore>(services_.runtime.io, share);
  const std::shared_ptr<Semaphore> own = entry;
  Semaphore::Guard of_tenant = co_await own->acquire();
  Semaphore::Guard of_host = co_await captures_.acquire(tenant);
  co_return CapturePermit{own, std::move(of_tenant), std::move(of_host)};
}

Task<void> Capacity::confirm_quota(std::string tenant, MachineSize size) const {
  if (services_.quotas != nullptr)
    co_await services_.quotas->confirm_memory(tenant, size.memory_mib);
}

Task<bool> Capacity::host_has_room(Priority priority) {
  const AdmissionSettings& limits = services_.settings.admission;
  const HostRoom room = co_await services_.recent_room();
  // Wakes may use half of the disk that creates leave free, so a full disk keeps nobody suspended.
  const std::int64_t disk_mib = limits.free_disk_mib / (priority == Priority::create ? 1 : 2);
  const bool is_short = room.memory_mib < limits.free_memory_mib || room.disk_mib < disk_mib;
  if (is_short) on_host_short();
  co_return !is_short;
}

Capacity::Lease Capacity::admit_at_once(const std::string& tenant, const MachineSize& size) {
  const Result<Done> quota =
      attempt([&] { return require_quota(tenant, size, Priority::create), Done{}; });
  const bool admitted =
      open_ && quota.error() == nullptr && fits(size, static_cast<std::int64_t>(waiting()) + 1);
  return admitted ? count(tenant, size) : Lease();
}

Task<Capacity::Lease> Capacity::admit(const std::string& tenant, MachineSize size,
                                      Priority priority) {
  require_quota(tenant, size, priority);
  const AdmissionSettings& limits = services_.settings.admission;
  if (size.memory_mib > limits.memory_mib) {
    throw Failure(no_room("the sandbox needs more memory than this host gives to all together"));
  }
  require_place_in_queue(size, priority);
  const auto is_free = [&] { return open_ && waiting() == 0 && fits(size); };
  if (is_free() && co_await host_has_room(priority) && is_free()) {
    require_quota(tenant, size, priority);
    co_return count(tenant, size);
  }
  co_return co_await services_.runtime.clock.within(
      limits.timeout, wait_for_room(tenant, size, priority),
      no_room("the host has too little memory or disk left, or too many sandboxes"));
}

void Capacity::require_place_in_queue(const MachineSize& size, Priority priority) const {
  const auto ahead =
      static_cast<std::int64_t>(priority == Priority::create ? waiting() : wakes_.size());
  // A burst that the host has room for, as after a start, only passes through the queue.
  if (ahead >= services_.settings.admission.queue_length && !fits(size, ahead + 1)) {
    throw Failure(no_room("the host is full, and too many sandboxes are waiting for room"));
  }
}

Condition* Capacity::first_waiting() const {
  const std::list<Condition*>& queue = wakes_.empty() ? creates_ : wakes_;
  return queue.empty() ? nullptr : queue.front();
}

void Capacity::notify_first_waiting() const {
  if (Condition* first = first_waiting()) first->notify();
}

Task<Capacity::Lease> Capacity::wait_for_room(const std::string& tenant, MachineSize size,
                                              Priority priority) {
  Condition changed(services_.runtime.io);
  std::list<Condition*>& queue = priority == Priority::create ? creates_ : wakes_;
  const auto place = queue.insert(queue.end(), &changed);
  const ScopeExit leave([&] {
    queue.erase(place);
    notify_first_waiting();
  });
  const auto is_next = [&] { return open_ && first_waiting() == &changed && fits(size); };
  for (;;) {
    co_await changed.until(is_next);
    if (!co_await host_has_room(priority)) {
      co_await services_.runtime.clock.sleep(host_poll_interval);
    } else if (is_next()) {
      require_quota(tenant, size, priority);  // Those ahead may have been the same tenant's.
      co_return count(tenant, size);
    }
  }
}

bool Capacity::fits(const MachineSize& size, std::int64_t machines) const {
  const AdmissionSettings& limits = services_.settings.admission;
  return load_.machines + machines <= limits.machines &&
         load_.memory_mib + machines * size.memory_mib <= limits.memory_mib;
}

MachineLoad Capacity::load_of(const std::string& tenant) const {
  const auto found = tenants_.find(tenant);
  return found == tenants_.end() ? MachineLoad{} : found->second;
}

void Capacity::require_quota(const std::string& tenant, const MachineSize& size,
                             Priority priority) const {
  const std::optional<std::int64_t> limit = services_.tenants.limits_of(tenant).memory_mib;
  const std::int64_t used = load_of(tenant).memory_mib;
  if (!limit || priority == Priority::move || used + size.memory_mib <= *limit) return;
  throw too_much_memory(*limit, used);
}

Capacity::Lease Capacity::count(const std::string& tenant, const MachineSize& size) {
  const auto add = [this, own = &tenants_[tenant], size](int machines) {
    for (MachineLoad* load : {&load_, own}) {
      load->machines += machines;
      load->memory_mib += std::int64_t{machines} * size.memory_mib;
    }
  };
  add(1);
  return Lease([this, add] {
    add(-1);
    notify_first_waiting();
  });
}

}  // namespace airlock
