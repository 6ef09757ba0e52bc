#include "guest/agent/tools/change_tracker.hpp"

#include <fnmatch.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "guest/protocol/file_names.hpp"

namespace airlock::guest {
namespace {

bool any_matches(const std::vector<std::string>& globs, const std::string& path) {
  return std::ranges::any_of(globs, [&](const auto& glob) { return glob_matches(glob, path); });
}

}  // namespace

bool glob_matches(std::string glob, const std::string& path) {
  if (glob.ends_with("/**")) glob.resize(glob.size() - 3);
  if (glob.ends_with('/')) glob.pop_back();
  const bool at_any_depth = glob.starts_with("**/") || glob.find('/') == std::string::npos;
  for (const std::string_view lead : {"**/", "./", "/"}) {
    if (glob.starts_with(lead)) glob.erase(0, lead.size());
  }
  const std::size_t gap = glob.find("/**/");
  const std::string head = glob.substr(0, gap);
  for (std::size_t start = 0; start != std::string::npos;) {
    const std::string rest = path.substr(start);
    if (fnmatch(head.c_str(), rest.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0) {
      if (gap == std::string::npos) return true;
      std::size_t end = 0;
      for (auto parts = std::ranges::count(head, '/'); parts >= 0 && end != std::string::npos;
           --parts) {
        end = rest.find('/', end + 1);
      }
      // What follows may match at any depth, so a later start could find nothing more.
      return end != std::string::npos && glob_matches(glob.substr(gap + 1), rest.substr(end + 1));
    }
    start = at_any_depth ? path.find('/', start) : std::string::npos;
    if (start != std::string::npos) ++start;
  }
  return false;
}

std::string TrackingRules::text() const {
  nlohmann::json lists;
  for (const auto* list : {&roots, &include_globs, &exclude_globs}) {
    nlohmann::json& texts = lists.emplace_back();
    for (const std::string& item : *list) texts.push_back(protocol::name_to_text(item));
  }
  return lists.dump();
}

ChangeTracker::ChangeTracker(TrackingRules rules) : rules_(std::move(rules)) {
  for (const std::string& root : rules_.roots) {
    watchers_.try_emplace(root, root, [this](const std::string& path) {
      return !any_matches(rules_.exclude_globs, path);
    });
  }
}

void ChangeTracker::run_until_readable(const Descriptor& other) {
  std::vector<pollfd> waiting{{.fd = other.number(), .events = POLLIN}};
  for (const auto& [root, watcher] : watchers_) waiting.push_back({watcher.descriptor(), POLLIN});
  while (waiting.front().revents == 0) {
    poll(waiting.data(), waiting.size(), -1);
    for (auto& [root, watcher] : watchers_) record_changes(root, watcher);
  }
}

void ChangeTracker::record_changes(const std::string& root, TreeWatcher& watcher) {
  // Reads only what is queued by now, so that a flood cannot keep a query waiting.
  int queued = 0;
  ioctl(watcher.descriptor(), FIONREAD, &queued);
  for (; queued > 0; queued -= TreeWatcher::taken_bytes_min) {
    for (const auto& [path, kind] : watcher.take()) {
      if (kind == changes_lost || watcher.has_ended()) journal_.record_loss();
      if (path.empty() || any_matches(rules_.exclude_globs, path)) continue;
      if (rules_.include_globs.empty() || any_matches(rules_.include_globs, path)) {
        journal_.record(root, path, kind);
      }
    }
  }
}

}  // namespace airlock::guest
