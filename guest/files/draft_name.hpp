#pragma once

#include <string>
#include <string_view>

/// Temporary names for files being written. Shared by the agent and `airlock cp`.
namespace airlock::files {

/// A draft's name tells a watcher whether its rename creates a file or changes one.
inline constexpr std::string_view new_draft_prefix = ".airlock-new-";
inline constexpr std::string_view replacing_draft_prefix = ".airlock-replacing-";
/// Follows the prefix if the rename also gives the file an owner.
inline constexpr std::string_view owned_draft_mark = "owned-";

/// An unused name beside `target`, for a file that is to be renamed to it. What is left under that
/// name is removed when this is dropped, or if SIGTERM, SIGINT or SIGHUP ends the process first.
/// For a process with one thread. (An overlay has no O_TMPFILE before Linux 6.10.)
class DraftName {
 public:
  explicit DraftName(const std::string& target, bool sets_owner = false);
  DraftName(const DraftName&) = delete;
  DraftName& operator=(const DraftName&) = delete;
  ~DraftName();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace airlock::files
