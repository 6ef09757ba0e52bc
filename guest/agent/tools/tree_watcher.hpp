#pragma once

#include <sys/inotify.h>

#include <functional>
#include <map>
#include <vector>

#include "guest/agent/posix.hpp"

namespace airlock::guest {

struct Change {
  std::string path;  ///< From the top. Empty for the top itself.
  std::string kind;  ///< `created`, `modified`, `removed`, `renamed`, `chmod`, or `lost`.
  bool operator==(const Change&) const = default;
};

/// The kind of a Change that says that other changes may have been missed.
inline constexpr const char* changes_lost = "lost";

/// Follows the changes in a folder with inotify. A StagedWrite shows as a change of its target.
class TreeWatcher {
 public:
  using Filter = std::function<bool(const std::string& path)>;

  /// take() reads at least this much of the descriptor, if it has as much.
  static constexpr int taken_bytes_min = 60 * 1024;

  /// Watches `top`, and those folders below it that `enters` accepts and the user may read.
  /// `arrival_kind` is the kind that a rename is reported with under the new name.
  TreeWatcher(std::string top, Filter enters, const char* arrival_kind = "renamed");

  /// Readable when there is something to take.
  [[nodiscard]] int descriptor() const { return inotify_.number(); }
  /// Returns the next batch of changes, which may be empty. It does not wait.
  std::vector<Change> take();
  /// Whether the top folder was removed, moved or unmounted.
  [[nodiscard]] bool has_ended() const { return ended_; }

 private:
  void enter(const std::string& folder, std::vector<Change>* found);
  void leave(const std::string& folder);
  void report_replacement(const std::string& path, std::vector<Change>& changes) const;
  void translate(const inotify_event& event, std::vector<Change>& changes);

  std::string top_;
  Filter enters_;
  const char* arrival_kind_;
  Descriptor inotify_;
  std::map<int, std::string> folders_;
  std::uint32_t draft_cookie_ = 0;
  bool draft_was_new_ = false;
  bool draft_was_owned_ = false;
  bool ended_ = false;
};

}  // namespace airlock::guest
