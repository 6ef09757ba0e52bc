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

/// Changes may have been missed.
inline constexpr const char* changes_lost = "lost";

/// Follows the changes in a folder with inotify. A write of the API shows without its draft.
class TreeWatcher {
 public:
  using Filter = std::function<bool(const std::string& path)>;

  /// take() reads at least this much of the descriptor, if it has as much.
  static constexpr int taken_bytes_min = 60 * 1024;

  /// It also follows the folders below that `enters` accepts, and that the user may read.
  /// `arrival_kind` is what a rename shows as under the new name.
  TreeWatcher(std::string top, Filter enters, const char* arrival_kind = "renamed");

  /// Readable when there is something to take.
  [[nodiscard]] int descriptor() const { return inotify_.number(); }
  /// Some of what has happened. It does not wait.
  std::vector<Change> take();
  /// The top was removed or moved.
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
