#pragma once

#include "cluster/context.hpp"

namespace airlock::cluster {

/// This node's own record and lease, and the fence that follows the lease.
class Membership {
 public:
  explicit Membership(Context& context)
      : context_(context),
        changed_(context.services.runtime.io),
        publishing_(context.services.runtime.io, 1) {}

  /// Begins a new generation, so that no step of an earlier server can still take effect.
  /// False if `before`, the record under this node's name, has changed.
  Task<bool> enrol(std::optional<Entry> before);
  /// Call it once every VM here is known to be this node's.
  Task<void> let_machines_run();

  /// Tells the others, unless they know much the same.
  Task<void> publish(Offer offer);

  /// Throws unless the node is still in its generation.
  Task<void> confirm();

  /// Whether its VMs may be frozen, and its sandboxes taken.
  [[nodiscard]] bool is_fenced() const;
  /// The Fence's reading since which etcd has answered each heartbeat. Empty if not the last.
  [[nodiscard]] std::optional<Duration> in_touch_since() const { return in_touch_since_; }
  Task<void> expulsion();

 private:
  Task<bool> write_record(Revision replaced);
  Task<void> beat();
  Task<void> renew();
  Task<void> take_guarded(Step step);
  [[nodiscard]] Change presence(const Offer& offer, LeaseId lease) const;

  Context& context_;
  Condition changed_;
  Semaphore publishing_;
  NodeRecord record_;
  LeaseId lease_ = 0;
  Offer offer_{.is_draining = true};
  bool is_offer_in_doubt_ = false;
  Duration leased_at_{};  ///< No later than etcd began the lease's current term.
  std::optional<Duration> in_touch_since_;
  bool has_watchdog_ = false;
  bool is_expelled_ = false;
};

}  // namespace airlock::cluster
