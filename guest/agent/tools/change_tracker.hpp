#pragma once

#include "guest/agent/tools/change_journal.hpp"
#include "guest/agent/tools/tree_watcher.hpp"

namespace airlock::guest {

/// A glob that matches a folder matches all below it. With no inner slash it matches at any depth.
bool glob_matches(std::string glob, const std::string& path);

struct TrackingRules {
  std::vector<std::string> roots;
  std::vector<std::string> include_globs;  ///< If empty, everything is included.
  std::vector<std::string> exclude_globs;

  /// The rules as text, for comparing them with a running tracker's.
  [[nodiscard]] std::string text() const;
};

/// Keeps a journal of the changes below some folders.
class ChangeTracker {
 public:
  explicit ChangeTracker(TrackingRules rules);
  ChangeTracker(const ChangeTracker&) = delete;
  ChangeTracker& operator=(const ChangeTracker&) = delete;

  /// Records changes until `other` is readable, including all that happened before that moment.
  void run_until_readable(const Descriptor& other);
  [[nodiscard]] const ChangeJournal& journal() const { return journal_; }

 private:
  void record_changes(const std::string& root, TreeWatcher& watcher);

  TrackingRules rules_;
  std::map<std::string, TreeWatcher> watchers_;
  ChangeJournal journal_;
};

}  // namespace airlock::guest
