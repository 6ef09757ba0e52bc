#include "guest/agent/tools/tree_watcher.hpp"

#include <unistd.h>

#include <filesystem>

#include "guest/agent/refusal.hpp"
#include "guest/agent/tools/file_access.hpp"
#include "guest/files/draft_name.hpp"

namespace airlock::guest {
namespace {

constexpr std::uint32_t watched_events = IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB |
                                         IN_DELETE_SELF | IN_MOVE_SELF | IN_EXCL_UNLINK |
                                         IN_ONLYDIR;

const char* kind_of(std::uint32_t mask) {
  if ((mask & IN_CREATE) != 0) return "created";
  if ((mask & IN_MODIFY) != 0) return "modified";
  if ((mask & (IN_MOVE | IN_MOVE_SELF)) != 0) return "renamed";
  return (mask & IN_ATTRIB) != 0 ? "chmod" : "removed";
}

bool is_draft(std::string_view name) {
  return name.starts_with(files::new_draft_prefix) ||
         name.starts_with(files::replacing_draft_prefix);
}

}  // namespace

TreeWatcher::TreeWatcher(std::string top, Filter enters, const char* arrival_kind)
    : top_(std::move(top)),
      enters_(std::move(enters)),
      arrival_kind_(arrival_kind),
      inotify_(check(inotify_init1(IN_NONBLOCK), "begin another watch")) {
  enter("", nullptr);
}

// What a new folder got before its watch began has no event, so it is added to `found`.
void TreeWatcher::enter(const std::string& folder, std::vector<Change>* found) {
  const std::string path = child_of(top_, folder);
  const int watch = inotify_add_watch(descriptor(), path.c_str(),
                                      watched_events | (folder.empty() ? 0 : IN_DONT_FOLLOW));
  if (watch < 0) {
    if (errno == ENOSPC && found == nullptr) {
      throw Refused("invalid", in_quotes(top_) + " has more folders than the sandbox's " +
                                   "fs.inotify.max_user_watches allows");
    }
    if (folder.empty()) throw_errno("watch", in_quotes(path));
    const bool unreachable = errno == ENOENT || errno == ENOTDIR || errno == EACCES;
    if (!unreachable && found != nullptr) found->push_back({"", changes_lost});
    return;
  }
  folders_[watch] = folder;
  std::error_code error;
  for (std::filesystem::directory_iterator child(path, error), end; child != end;
       child.increment(error)) {
    const std::string name = child->path().filename();
    const std::string below = child_of(folder, name);
    if (found != nullptr && !is_draft(name)) found->push_back({below, "created"});
    if (!child->is_symlink(error) && child->is_directory(error) && enters_(below)) {
      enter(below, found);
    }
  }
}

void TreeWatcher::leave(const std::string& folder) {
  const std::string prefix = folder + '/';
  std::erase_if(folders_, [&](const auto& watched) {
    if (watched.second != folder && !watched.second.starts_with(prefix)) return false;
    inotify_rm_watch(descriptor(), watched.first);
    return true;
  });
}

std::vector<Change> TreeWatcher::take() {
  alignas(inotify_event) static std::array<char, 64 * 1024> block;
  const ssize_t count = read(descriptor(), block.data(), block.size());
  std::vector<Change> changes;
  for (ssize_t offset = 0; offset < count;) {
    const auto& event = *reinterpret_cast<const inotify_event*>(block.data() + offset);
    translate(event, changes);
    offset += static_cast<ssize_t>(sizeof event + event.len);
  }
  changes.erase(std::unique(changes.begin(), changes.end()), changes.end());
  return changes;
}

void TreeWatcher::report_replacement(const std::string& path, std::vector<Change>& changes) const {
  if (draft_was_new_) changes.push_back({path, "created"});
  if (draft_was_owned_) changes.push_back({path, "chmod"});
  changes.push_back({path, "modified"});
}

void TreeWatcher::translate(const inotify_event& event, std::vector<Change>& changes) {
  const auto is = [&](std::uint32_t events) { return (event.mask & events) != 0; };
  if (is(IN_Q_OVERFLOW)) {
    changes.push_back({"", changes_lost});
    std::vector<Change> unreported;
    return enter("", &unreported);  // New folders may be among what was lost.
  }
  const auto folder = folders_.find(event.wd);
  if (folder == folders_.end()) return;
  if (is(IN_IGNORED)) return static_cast<void>(folders_.erase(folder));
  if (event.len == 0) {
    if (!folder->second.empty()) return;  // The parent folder's watch reports this too.
    ended_ = ended_ || is(IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT);
    return changes.push_back({"", kind_of(event.mask)});
  }

  const std::string_view name = event.name;
  const std::string path = child_of(folder->second, name);
  if (is_draft(name)) {
    if (!is(IN_MOVED_FROM)) return;
    draft_cookie_ = event.cookie;
    draft_was_new_ = name.starts_with(files::new_draft_prefix);
    draft_was_owned_ = name.find(files::owned_draft_mark) != std::string_view::npos;
  } else if (is(IN_MOVED_TO) && event.cookie == draft_cookie_) {
    report_replacement(path, changes);
  } else {
    changes.push_back({path, is(IN_MOVED_TO) ? arrival_kind_ : kind_of(event.mask)});
    if (!is(IN_ISDIR)) return;
    if (is(IN_MOVED_FROM)) leave(path);
    if (is(IN_CREATE | IN_MOVED_TO) && enters_(path)) enter(path, &changes);
  }
}

}  // namespace airlock::guest
