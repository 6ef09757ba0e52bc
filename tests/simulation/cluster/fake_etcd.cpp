#include "tests/simulation/cluster/fake_etcd.hpp"

namespace airlock::simulation {
namespace {

constexpr std::size_t items_per_step_max = 128;

bool is_well_formed(const cluster::Step& step) {
  std::set<std::string> changed;
  for (const cluster::Change& change : step.changes) changed.insert(change.key);
  return changed.size() == step.changes.size() && step.guards.size() <= items_per_step_max &&
         step.changes.size() + step.reads.size() <= items_per_step_max;
}

}  // namespace

std::vector<cluster::Entry> FakeEtcd::read(const cluster::Read& asked) const {
  std::vector<cluster::Entry> found;
  for (auto entry = entries.lower_bound(asked.key); entry != entries.end(); ++entry) {
    const auto& [key, stored] = *entry;
    if (asked.is_prefix ? !key.starts_with(asked.key) : key != asked.key) break;
    if (key <= asked.after) continue;
    found.push_back({key, stored.value, stored.revision});
    if (found.size() == asked.limit) break;
  }
  return found;
}

bool FakeEtcd::holds(const cluster::Guard& guard) const {
  const std::vector<cluster::Entry> found = read({guard.key, guard.is_prefix});
  if (found.empty()) return guard.revision == 0 || guard.or_earlier;
  return std::ranges::all_of(found, [&](const auto& one) {
    return guard.or_earlier ? one.revision <= guard.revision : one.revision == guard.revision;
  });
}

cluster::Outcome FakeEtcd::take(const cluster::Step& step) {
  world_.require(is_well_formed(step), "etcd gets only steps that it takes", "one is malformed");
  cluster::Outcome outcome;
  outcome.held = std::ranges::all_of(step.guards, [this](const auto& one) { return holds(one); });
  if (outcome.held) {
    apply(step.changes);
  } else {
    world_.note("a guard fails", step.guards.front().key);
  }
  outcome.revision = revision;
  for (const cluster::Read& asked : step.reads) outcome.found.push_back(read(asked));
  return outcome;
}

void FakeEtcd::apply(const std::vector<cluster::Change>& changes) {
  for (const cluster::Change& change : changes) {
    if (change.lease != 0 && !leases_.contains(change.lease)) {
      throw Failure(Errc::failed_precondition, "the lease has ended");
    }
  }
  const cluster::Revision next = revision + 1;
  for (const auto& [key, value, lease] : changes) {
    if (value) {
      entries[key] = {*value, next, lease};
    } else if (entries.erase(key) == 0) {
      continue;
    }
    revision = next;
    world_.trace("etcd " + key, value.value_or("is removed"));
    on_change(changes_.emplace_back(cluster::Entry{key, value.value_or(""), next, !value}));
  }
}

cluster::LeaseId FakeEtcd::grant_lease(Duration length) {
  leases_[++last_lease_].length = length;
  expire_after(last_lease_, length);
  return last_lease_;
}

bool FakeEtcd::renew_lease(cluster::LeaseId id) {
  if (!leases_.contains(id)) return false;
  expire_after(id, leases_.at(id).length);
  return true;
}

void FakeEtcd::expire_after(cluster::LeaseId id, Duration delay) {
  const auto expire = [this, id] {
    world_.note("a lease ends");
    leases_.erase(id);
    std::vector<cluster::Change> removals;
    for (const auto& [key, stored] : entries) {
      if (stored.lease == id) removals.push_back({key});
    }
    apply(removals);
  };
  world_.schedule(delay, expire, leases_.at(id).expiry = std::make_shared<int>());
}

void FakeEtcd::extend_leases(Duration outage) {
  for (const auto& [id, lease] : leases_) expire_after(id, outage + lease.length);
}

void FakeEtcd::compact() {
  compacted_ = revision;
  changes_.clear();
}

std::vector<cluster::Entry> FakeEtcd::changes_after(const std::string& prefix,
                                                    cluster::Revision after) const {
  if (after < compacted_) throw Failure(Errc::conflict, "the changes have been compacted");
  std::vector<cluster::Entry> found;
  const auto first = std::ranges::upper_bound(changes_, after, {}, &cluster::Entry::revision);
  std::copy_if(first, changes_.end(), std::back_inserter(found),
               [&](const cluster::Entry& change) { return change.key.starts_with(prefix); });
  return found;
}

Task<cluster::Outcome> FakeCoordinator::take(cluster::Step step) {
  return network_.ask(site_, etcd_name, [this, step] { return etcd_.take(step); });
}

Task<cluster::LeaseId> FakeCoordinator::grant_lease(std::chrono::seconds length) {
  return network_.ask(site_, etcd_name, [this, length] { return etcd_.grant_lease(length); });
}

Task<bool> FakeCoordinator::renew_lease(cluster::LeaseId lease) {
  return network_.ask(site_, etcd_name, [this, lease] { return etcd_.renew_lease(lease); });
}

Task<std::vector<cluster::Entry>> FakeCoordinator::next_changes(std::string prefix,
                                                                cluster::Revision revision) {
  const auto look = [this, prefix, revision] { return etcd_.changes_after(prefix, revision); };
  cluster::Revision seen = 0;
  const auto has_news = [&] {
    if (std::exchange(seen, etcd_.revision) == etcd_.revision) return false;
    Result<std::vector<cluster::Entry>> changes = attempt(look);
    return changes.error() != nullptr || !changes.value().empty();
  };
  co_await site_.finishes_within(5min, site_.changed->until(has_news));
  co_return co_await network_.ask(site_, etcd_name, look);
}

}  // namespace airlock::simulation
