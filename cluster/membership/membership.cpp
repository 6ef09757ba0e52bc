#include "cluster/membership/membership.hpp"

#include <spdlog/spdlog.h>

namespace airlock::cluster {
namespace {

constexpr int beats_per_lease = 6;

// How long VMs may run on a lease. The margin allows for a slow watchdog and for clock drift.
Duration safe_part_of(Duration lease) { return lease * 5 / 6; }

bool is_much_the_same(Offer told, const Offer& now) {
  const std::int64_t before = std::exchange(told.free_memory_mib, now.free_memory_mib);
  return told == now && std::abs(before - now.free_memory_mib) <= before / 4;
}

}  // namespace

Task<bool> Membership::enrol(std::optional<Entry> before) {
  const NodeSettings& settings = context_.settings;
  record_ = {.disk = context_.identity.disk,
             .url = settings.url,
             .platform = context_.services.vmm.platform(),
             .lease_seconds = settings.lease.count(),
             .max_format = cluster_format::newest};
  // Until the fence is set anew, keep the previous server's takeover mode and lease length.
  if (before) {
    const auto last = decode_record<NodeRecord>(*before);
    record_.takeover = last.takeover;
    record_.lease_seconds = std::max(record_.lease_seconds, last.lease_seconds);
  }
  if (!co_await write_record(before ? before->revision : 0)) co_return false;
  context_.repeat("renewing the lease", Duration(settings.lease) / beats_per_lease,
                  [this] { return beat(); });
  co_return true;
}

Task<bool> Membership::write_record(Revision replaced) {
  const Semaphore::Guard lock = co_await publishing_.acquire();
  const std::string own = key::nodes + context_.settings.name;
  const Duration asked_at = context_.fence.now();
  const LeaseId lease = co_await context_.coordinator.grant_lease(context_.settings.lease);
  const Outcome outcome = co_await context_.coordinator.take(
      {.guards = {{own, replaced}}, .changes = {{own, to_text(record_)}, presence(offer_, lease)}});
  if (!outcome.held) co_return false;
  context_.generation = outcome.revision;
  lease_ = lease;
  leased_at_ = asked_at;
  co_return true;
}

// The node's record may say `automatic` only while a watchdog is in force, hence the order.
Task<void> Membership::let_machines_run() {
  const NodeSettings& settings = context_.settings;
  if (settings.takeover == Takeover::automatic) {
    has_watchdog_ = true;
    co_await context_.fence.allow_until(leased_at_ + safe_part_of(settings.lease));
  }
  if (record_.takeover != settings.takeover || record_.lease_seconds != settings.lease.count()) {
    record_.takeover = settings.takeover;
    record_.lease_seconds = settings.lease.count();
    if (!co_await write_record(context_.generation)) throw given_up_failure();
  }
  if (settings.takeover == Takeover::manual) co_await context_.fence.lift();
}

Task<void> Membership::beat() {
  if (is_expelled_) co_return;
  const std::optional<Error> error = co_await error_from(renew());
  if (error) {
    in_touch_since_.reset();
    throw Failure(*error);
  }
  if (!in_touch_since_) in_touch_since_ = context_.fence.now();
  has_been_in_touch_ = true;
  if (has_watchdog_) {
    co_await context_.fence.allow_until(leased_at_ + safe_part_of(context_.settings.lease));
  }
}

// Nobody gives a node up while its key in `alive/` exists, and that lasts as long as the lease.
Task<void> Membership::renew() {
  const Duration asked_at = context_.fence.now();
  const LeaseId renewed = lease_;
  if (!co_await context_.coordinator.renew_lease(renewed)) {
    const Semaphore::Guard lock = co_await publishing_.acquire();
    const LeaseId lease = co_await context_.coordinator.grant_lease(context_.settings.lease);
    co_await take_guarded({.changes = {presence(offer_, lease)}});
    lease_ = lease;
  }
  leased_at_ = std::max(leased_at_, asked_at);
}

Task<void> Membership::publish(Offer offer) {
  const Semaphore::Guard lock = co_await publishing_.acquire();
  if (!is_offer_in_doubt_ && is_much_the_same(offer_, offer)) co_return;
  offer_ = std::move(offer);
  is_offer_in_doubt_ = true;
  co_await take_guarded({.changes = {presence(offer_, lease_)}});
  is_offer_in_doubt_ = false;
}

Task<void> Membership::confirm() { return take_guarded({}); }

Task<void> Membership::take_guarded(Step step) {
  step.guards = {context_.own_generation()};
  if ((co_await context_.coordinator.take(std::move(step))).held) co_return;
  if (!std::exchange(is_expelled_, true)) spdlog::error("the cluster has given this node up");
  changed_.notify();
  throw given_up_failure();
}

Change Membership::presence(const Offer& offer, LeaseId lease) const {
  return {key::alive + context_.settings.name, to_text(offer), lease};
}

bool Membership::is_fenced() const {
  return is_expelled_ || (has_watchdog_ && context_.fence.now() >
                                               leased_at_ + safe_part_of(context_.settings.lease));
}

Task<void> Membership::expulsion() {
  co_await changed_.until([this] { return is_expelled_; });
}

}  // namespace airlock::cluster
