#pragma once

#include <deque>
#include <set>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "cluster/clients/coordinator.hpp"
#include "events/log/key_value.hpp"

namespace airlock::cluster {

/// Takes etcd's place for a host that is alone. Its records are in memory, and on that host's disk.
class LocalCoordinator final : public Coordinator {
 public:
  /// Records by key, in the form in which they are stored. An empty value stands for a removal.
  using Records = Changes;

  /// Opens the database in `folder`, or makes it. Blocks.
  LocalCoordinator(Runtime runtime, const Path& folder);

  Task<Outcome> take(Step step) override;
  /// A lease's id is the time at which it ends. Only this host's own is renewed, and needs no end.
  Task<LeaseId> grant_lease(std::chrono::seconds length) override;
  Task<bool> renew_lease(LeaseId /*lease*/) override { co_return true; }
  Task<std::vector<Entry>> next_changes(std::string prefix, Revision revision) override;

  /// Removes the keys whose lease has ended.
  Task<void> expire();

  /// That of the last change which was stored.
  [[nodiscard]] Revision stored_revision() const { return stored_revision_; }
  /// Those changed after `revision`, which must not be earlier than forget_removals()'s. With 0,
  /// all.
  [[nodiscard]] Records changed_after(Revision revision) const;
  void forget_removals(Revision through);
  /// Replaces all records by those of another host.
  Task<void> replace(Records records);

 private:
  struct Value {
    std::string bytes;
    Revision revision = 0;
    LeaseId lease = 0;
  };

  static std::string encode(const Value& value);
  void load();
  [[nodiscard]] std::vector<Entry> read(const Read& asked) const;
  [[nodiscard]] bool holds(const Guard& guard) const;
  Task<void> write(const Step& step, Outcome& outcome);
  void finish(const Step& step, Outcome& outcome) const;

  Runtime runtime_;
  std::unique_ptr<KeyValueStore> store_;
  std::map<std::string, Value> values_;
  std::map<std::string, Revision> unsent_;  ///< The keys that have changed, or were removed.
  Revision revision_ = 0;
  Revision stored_revision_ = 0;
  std::deque<Entry> recent_;
  Revision compacted_ = 0;  ///< `recent_` has all changes after this one.
  Semaphore writing_;
  Condition changed_;
};

}  // namespace airlock::cluster
