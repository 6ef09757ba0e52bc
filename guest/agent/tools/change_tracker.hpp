#pragma once

#include "guest/agent/tools/change_journal.hpp"
#include "guest/agent/tools/tree_watcher.hpp"

namespace airlock::guest {

/// What matches a folder matches all below it. A glob with no slash inside matches at any depth.
bool glob_matches(std::string glob, const std::string& path);

struct TrackingRules {
  std::vector<std::string> roots;
  std::vector<std::string> include_globs;  ///< None: everything.
  std::vector<std::string> exclude_globs;

  /// The same for the same rules.
  [[nodiscard]] std::string text() const;
};

/// Keeps a journal of the changes below some folders.
class ChangeTracker {
 public:
  explicit ChangeTracker(TrackingRules rules);
  ChangeTracker(const ChangeTracker&) = delete;
  ChangeTracker& operator=(const ChangeTracker&) = delete;

  /// Records changes until `other` is readable, and then all that came before.
  void run_until_readable(const Descriptor& other);
  [[nodiscard]] const ChangeJournal& journal() const { return journal_; }

 private:
  void record_changes(const std::string& root, TreeWatcher& watcher);

  TrackingRules rules_;
  std::map<std::string, TreeWatcher> watchers_;
  ChangeJournal journal_;
};

}  // namespace airlock::guest
