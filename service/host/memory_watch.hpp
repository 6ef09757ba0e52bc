#pragma once

#include "actors/rules/share_rules.hpp"
#include "actors/runners/services.hpp"

namespace airlock {

class Capacity;
class Runners;
class WarmPool;

/// Keeps some memory available, so that the kernel need kill no VM. It ends pooled VMs first, and
/// then suspends those of the tenant that holds most.
class MemoryWatch {
 public:
  MemoryWatch(const Services& services, const Runners& runners, const Capacity& capacity,
              const WarmPool& pool)
      : services_(services),
        runners_(runners),
        capacity_(capacity),
        pool_(pool),
        arrival_(services.runtime.io) {}

  /// Runs until the server drains. It sets no timer while there is no VM.
  Task<void> run();

  void note_sandbox() { arrival_.notify(); }

 private:
  /// Returns how long the next look can wait.
  Task<Duration> look();
  /// Ends the warm pools' VMs, and returns whether there were any.
  [[nodiscard]] bool end_pooled_vms() const;
  Task<std::vector<ResidentVm>> measure(HostRoom host);

  const Services& services_;
  const Runners& runners_;
  const Capacity& capacity_;
  const WarmPool& pool_;
  Condition arrival_;
  std::map<std::string, std::int64_t> last_resident_mib_;
};

}  // namespace airlock
