#pragma once

#include <list>

#include "actors/runners/services.hpp"

namespace airlock {

/// Decides how many VMs the host takes at once, and who waits.
class Capacity {
 public:
  /// Room for one VM, until it is dropped.
  using Lease = SharedGuard<Capacity>;

  /// A sandbox that exists goes before one that does not yet. One that ran on another node a
  /// moment ago is woken whatever its tenant's limit.
  enum class Priority { move, wake, create };

  explicit Capacity(const Services& services)
      : services_(services),
        starts_(services.runtime.io, services.settings.starts_at_once),
        captures_(services.runtime.io, services.settings.starts_at_once) {}

  /// Waits for room, unless `lease` has some, and then for a start permit. Hold the permit while
  /// starting the VM, so that a burst of starts does not starve them all. Throws
  /// `capacity_unavailable` if the queue is full or at the deadline, and `quota_exceeded` if the
  /// tenant has used up its memory.
  Task<Semaphore::Guard> permit_to_start(Lease& lease, std::string tenant, MachineSize size,
                                         Priority priority);

  /// Only waits for room, and throws as permit_to_start() does.
  Task<void> reserve(Lease& lease, std::string tenant, MachineSize size, Priority priority);

  struct CapturePermit {
    std::shared_ptr<Semaphore> tenant_semaphore;
    Semaphore::Guard of_tenant;
    Semaphore::Guard of_host;
  };

  /// Hold the permit while a guest's memory and disk are stored or compared, and take it before
  /// pausing the guest. A guest can be slow to freeze, so no tenant gets more than half the
  /// permits.
  Task<CapturePermit> permit_to_capture(std::string tenant);

  /// Takes room for a pooled VM, which needs no start. Null unless there is room without a wait.
  Lease admit_at_once(const std::string& tenant, const MachineSize& size);

  /// In a cluster, throws `quota_exceeded` if a lease that has just been taken is one too many.
  Task<void> confirm_quota(std::string tenant, MachineSize size) const;

  /// Whether enough memory and disk are free. If not, it calls `on_host_short`.
  Task<bool> host_has_room(Priority priority = Priority::create);
  std::function<void()> on_host_short = [] {};

  /// Throws `capacity_unavailable` if the queue is full.
  void require_place_in_queue(const MachineSize& size, Priority priority) const;

  /// Nothing is admitted until this is called.
  void open() {
    open_ = true;
    notify_first_waiting();
  }

  /// Takes room for a VM that is running already, whether it fits or not.
  Lease count(const std::string& tenant, const MachineSize& size);

  [[nodiscard]] MachineLoad load() const { return load_; }
  [[nodiscard]] MachineLoad load_of(const std::string& tenant) const;
  [[nodiscard]] std::size_t waiting() const { return wakes_.size() + creates_.size(); }

 private:
  Task<Lease> admit(const std::string& tenant, MachineSize size, Priority priority);
  void require_quota(const std::string& tenant, const MachineSize& size, Priority priority) const;
  [[nodiscard]] Condition* first_waiting() const;
  void notify_first_waiting() const;
  Task<Lease> wait_for_room(const std::string& tenant, MachineSize size, Priority priority);
  [[nodiscard]] bool fits(const MachineSize& size, std::int64_t machines = 1) const;

  const Services& services_;
  Semaphore starts_;
  Semaphore captures_;
  std::map<std::string, std::shared_ptr<Semaphore>> tenants_captures_;
  std::list<Condition*> wakes_;  ///< The waiting requests, in the order of service.
  std::list<Condition*> creates_;
  MachineLoad load_;
  std::map<std::string, MachineLoad> tenants_;
  bool open_ = false;
};

}  // namespace airlock
