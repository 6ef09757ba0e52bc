#pragma once

#include "actors/runners/pool/pool_demand.hpp"
#include "actors/runners/pool/warm_vm.hpp"

namespace airlock {

/// Keeps the VMs of all warm pools, in the room that sandboxes leave, and hands each to one
/// sandbox. With nothing to do it waits for no timer.
class WarmPool {
  struct Slot;

 public:
  using Precedence = SharedGuard<WarmPool>;

  /// A ready VM that is set aside for one create, which must use its ids. Dropped before accept(),
  /// the VM goes back to its pool. Dropped after that but before confirm(), it is removed.
  class Offer {
   public:
    Offer(WarmPool& pool, std::shared_ptr<Slot> slot) : pool_(pool), slot_(std::move(slot)) {}
    Offer(const Offer&) = delete;
    Offer& operator=(const Offer&) = delete;
    ~Offer();

    [[nodiscard]] const std::string& sandbox() const;
    [[nodiscard]] const std::string& incarnation() const;
    /// The create is about to commit. The VM wakes meanwhile.
    void accept();
    /// The create has committed, so the sandbox's runner will take the VM.
    void confirm() { confirmed_ = true; }

   private:
    WarmPool& pool_;
    std::shared_ptr<Slot> slot_;
    bool confirmed_ = false;
  };

  WarmPool(const Services& services, Capacity& capacity);

  /// Runs until drain().
  Task<void> maintain();
  void set_plans(const PoolPlans& plans);
  /// Replaces every VM that no sandbox has yet, since its kernel or root is out of date.
  void renew();
  [[nodiscard]] std::vector<PoolStatus> statuses() const;

  /// Null unless a VM is ready for such a sandbox, and the tenant can have it without a wait.
  Task<std::unique_ptr<Offer>> offer(std::string tenant, std::string template_reference,
                                     RequestedSize size);

  /// take() hands over the VM made for the sandbox, running and linked, if it is alive and of that
  /// kind. After take() or give_up(), the pool no longer touches the sandbox's folder.
  Task<std::optional<WarmVm>> take(std::string sandbox, PoolKey kind);
  Task<void> give_up(std::string sandbox);

  /// Ends pooled VMs until those left fit beside all that has been admitted.
  Task<void> make_room();
  void note_halt(const std::string& sandbox);

  /// Pauses refilling while the result is kept, and then until the sandbox's first command ends.
  [[nodiscard]] Precedence give_way(const std::string& sandbox);
  void note_command_end(const std::string& sandbox);

  /// Removes the pools' VMs, and makes no more.
  Task<void> drain();

 private:
  enum class SlotState { warming, ready, offered, waking, awake, taken, leaving };

  struct Pool {
    PoolStatus status;
    PoolDemand demand;
  };

  // The life of one VM. tend() runs the other steps.
  Task<void> tend(std::shared_ptr<Slot> slot);
  Task<void> warm_up(Slot& slot);
  Task<void> keep_ready(Slot& slot);
  Task<void> wake(Slot& slot);
  Task<void> clear_away(Slot& slot);
  void set_state(Slot& slot, SlotState state);

  // Deciding which VMs to start and which to end.
  void shed_surplus(Instant now);
  void shed_for_host();
  bool dismiss_one(const PoolKey* from = nullptr);
  void refill(Instant now);
  Pool* neediest(Instant now);
  bool may_refill(Instant now);
  void stay_quiet();
  void look_again_at(Instant time);

  [[nodiscard]] int count(SlotState state, const PoolKey* in = nullptr) const;
  [[nodiscard]] MachineLoad spare_load(bool with_leaving) const;
  [[nodiscard]] bool fits(MachineLoad spare) const;

  const Services& services_;
  Capacity& capacity_;
  Condition changed_;
  std::map<PoolKey, Pool> pools_;
  std::map<std::string, std::shared_ptr<Slot>> slots_;  ///< By sandbox, so oldest first.
  std::vector<std::string> stale_marks_;  ///< Removed later, so as not to slow a claim.
  int live_starts_ = 0;
  /// Until when each new sandbox's first command is awaited.
  std::map<std::string, Instant> first_command_deadlines_;
  Instant quiet_at_;
  std::optional<Instant> yielding_since_;
  std::optional<Instant> next_look_;
  bool draining_ = false;
};

}  // namespace airlock
