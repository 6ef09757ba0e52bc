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

  /// Writes the node's record, which begins a new generation: no transaction of an earlier server
  /// can take effect after it. False if the record is no longer `before`.
  Task<bool> enrol(std::optional<Entry> before);
  /// Sets or lifts the fence. Call it once every VM here is known to be this node's.
  Task<void> let_machines_run();

  /// Publishes the node's capacity, unless it is close to what was last published.
  Task<void> publish(Offer offer);

  /// Throws if the cluster has given this node up, or if etcd is unreachable.
  Task<void> confirm();

  /// Whether the lease may have ended: VMs may then be frozen, and sandboxes taken over.
  [[nodiscard]] bool is_fenced() const;
  /// Since when, by Fence::now(), every heartbeat has succeeded. Empty if the last one failed.
  [[nodiscard]] std::optional<Duration> in_touch_since() const { return in_touch_since_; }
  [[nodiscard]] bool has_been_in_touch() const { return has_been_in_touch_; }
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
  bool has_been_in_touch_ = false;
  bool has_watchdog_ = false;
  bool is_expelled_ = false;
};

}  // namespace airlock::cluster
