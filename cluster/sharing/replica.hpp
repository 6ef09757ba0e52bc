#pragma once

#include "cluster/sharing/neighbours.hpp"

namespace airlock::cluster {

/// Keeps a node's copy of the keys below a prefix in step with etcd, and changes them.
/// Each change also writes the key `head` there, so one read tells whether a copy is behind.
class Replica {
 public:
  static constexpr Duration check_interval_usual = std::chrono::seconds(10);

  /// Takes a change into the copy.
  using Apply = std::function<void(const Entry&)>;

  Replica(Runtime runtime, Coordinator& coordinator, const Neighbours& neighbours,
          std::string prefix, Apply apply);

  /// From now on the copy follows by itself, and what `apply` throws is only logged.
  /// A watch can fall silent, so the head is read at least once in `check_interval`, and
  /// `on_current` is called each time that this finds the copy up to date.
  void follow(Duration check_interval = check_interval_usual,
              std::function<void()> on_current = nullptr);

  /// Returns once the copy has every change that was made before the call.
  Task<void> catch_up();
  /// A best-effort catch_up(), which waits a second at most and never fails. Callers share their
  /// reads, of which there are ten a second at most.
  Task<void> glance();

  /// A guard that holds if the key has not changed since the copy last saw it.
  [[nodiscard]] Guard guard_of(const std::string& key) const;

  /// Takes the step that `draft` makes from the copy, unless it changes nothing, and drafts it
  /// again if a guard fails. On return, the copies of this node and of all that answer have the
  /// change.
  Task<void> change(std::function<Step()> draft);

 private:
  [[nodiscard]] std::string head_key() const { return prefix_ + "head"; }
  [[nodiscard]] std::string verb() const { return "catch up with " + prefix_; }
  Task<std::optional<Revision>> commit(std::function<Step()> draft);
  Task<Json> reach(Revision revision);
  Task<void> load(Revision revision);
  Task<void> read_changes();
  void absorb(const std::vector<Entry>& changes);
  void take_in(const Entry& entry);
  Task<void> keep_watching();
  Task<void> keep_checking(Duration interval, std::function<void()> on_current);

  Runtime runtime_;
  Coordinator& coordinator_;
  const Neighbours& neighbours_;
  std::string prefix_;
  Apply apply_;
  std::map<std::string, Revision> keys_;
  std::optional<Revision> revision_;  ///< The copy has all changes up to it. Empty: not loaded.
  Semaphore updating_;
  Semaphore committing_;
  Condition checks_changed_;
  std::uint64_t checks_begun_ = 0;
  std::uint64_t checks_ended_ = 0;
  bool is_check_wanted_ = false;
  bool has_check_failed_ = false;
  bool is_following_ = false;
};

}  // namespace airlock::cluster
