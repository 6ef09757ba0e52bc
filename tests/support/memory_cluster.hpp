#pragma once

#include <map>

#include "cluster/clients/coordinator.hpp"
#include "cluster/clients/object_store.hpp"

namespace airlock::testing {

/// An etcd with no leases and no watches, which counts its steps.
class MemoryCoordinator final : public cluster::Coordinator {
 public:
  Task<cluster::Outcome> take(cluster::Step step) override {
    ++steps;
    if (!step.changes.empty() && before_next_write) std::exchange(before_next_write, {})();
    if (std::max(step.guards.size(), step.changes.size() + step.reads.size()) > 128) {
      throw Failure(Errc::invalid_request, "too many operations in txn request");
    }
    cluster::Outcome outcome;
    outcome.held = std::ranges::all_of(step.guards, [this](const auto& one) { return holds(one); });
    if (outcome.held) apply(step.changes);
    outcome.revision = revision_;
    for (const cluster::Read& asked : step.reads) {
      std::vector<cluster::Entry>& found =
          outcome.found.emplace_back(read(asked.key, asked.is_prefix));
      std::erase_if(found, [&](const auto& entry) { return entry.key <= asked.after; });
    }
    co_return outcome;
  }

  Task<cluster::LeaseId> grant_lease(std::chrono::seconds /*length*/) override { std::abort(); }
  Task<bool> renew_lease(cluster::LeaseId /*lease*/) override { std::abort(); }
  Task<std::vector<cluster::Entry>> next_changes(std::string /*prefix*/,
                                                 cluster::Revision /*revision*/) override {
    std::abort();
  }

  void apply(const std::vector<cluster::Change>& changes) {
    ++revision_;
    for (const cluster::Change& change : changes) {
      entries_.erase(change.key);
      if (change.value) entries_[change.key] = {change.key, *change.value, revision_};
    }
  }

  [[nodiscard]] std::vector<cluster::Entry> read(const std::string& key, bool is_prefix) const {
    std::vector<cluster::Entry> found;
    for (auto at = entries_.lower_bound(key);
         at != entries_.end() && (is_prefix ? at->first.starts_with(key) : at->first == key);
         ++at) {
      found.push_back(at->second);
    }
    return found;
  }

  int steps = 0;
  std::function<void()> before_next_write;

 private:
  [[nodiscard]] bool holds(const cluster::Guard& guard) const {
    const std::vector<cluster::Entry> found = read(guard.key, guard.is_prefix);
    if (found.empty()) return guard.revision == 0 || guard.or_earlier;
    return std::ranges::all_of(found, [&](const cluster::Entry& one) {
      return guard.or_earlier ? one.revision <= guard.revision : one.revision == guard.revision;
    });
  }

  std::map<std::string, cluster::Entry> entries_;
  cluster::Revision revision_ = 1;
};

/// A bucket that counts the files that go in and out, by their indexes.
class MemoryBucket final : public cluster::ObjectStore {
 public:
  [[nodiscard]] std::string address_of(const std::string& name) const override { return name; }

  Task<void> put(std::string name, std::string bytes) override {
    if (name.ends_with("/index") && ++files_put == failing_file) {
      throw Failure(Errc::service_unavailable, "the bucket is out of reach");
    }
    objects[name] = std::move(bytes);
    ++puts;
    co_return;
  }
  Task<std::optional<std::string>> get(std::string name) override {
    if (name.ends_with("/index")) ++files_got;
    co_return objects.contains(name) ? std::optional(objects.at(name)) : std::nullopt;
  }
  Task<std::vector<std::string>> list(std::string prefix) override {
    std::vector<std::string> names;
    for (const auto& [name, bytes] : objects) {
      if (name.starts_with(prefix)) names.push_back(name);
    }
    co_return names;
  }
  Task<void> remove(std::string name) override {
    objects.erase(name);
    co_return;
  }

  std::map<std::string, std::string> objects;
  int puts = 0;
  int files_put = 0;
  int files_got = 0;
  int failing_file = 0;  ///< The value of `files_put` at which a put fails.
};

}  // namespace airlock::testing
