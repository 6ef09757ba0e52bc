// Tools that report a folder's events, as a stream or through a watcher: a daemon that keeps them
// until it is polled. A watcher's id is its address's number, a dash, and a random number.

#include <linux/magic.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "guest/agent/refusal.hpp"
#include "guest/agent/tools/daemon.hpp"
#include "guest/agent/tools/file_access.hpp"
#include "guest/agent/tools/file_entries.hpp"
#include "guest/agent/tools/file_tools.hpp"
#include "guest/agent/tools/tree_watcher.hpp"
#include "guest/protocol/file_names.hpp"

namespace airlock::guest {
namespace {

using Json = nlohmann::json;

constexpr const char* watcher_name = "airlock-watcher";
constexpr int watchers_max = 64;  // Half of the inotify instances that Linux allows root.
constexpr std::size_t kept_events_max = 10'000;
constexpr std::size_t kept_event_bytes_max = 4 * 1024 * 1024;
constexpr std::string_view lost_event = "{\"kind\":\"lost\"}\n";

bool is_on_network_mount(const std::string& path) {
  constexpr std::array<std::uint32_t, 6> kinds{NFS_SUPER_MAGIC,  SMB_SUPER_MAGIC,  CIFS_SUPER_MAGIC,
                                               SMB2_SUPER_MAGIC, FUSE_SUPER_MAGIC, V9FS_MAGIC};
  struct statfs filesystem{};
  return statfs(path.c_str(), &filesystem) == 0 &&
         std::ranges::count(kinds, static_cast<std::uint32_t>(filesystem.f_type)) > 0;
}

std::string folder_to_watch(const Tool& tool) {
  std::string path = without_final_slash(path_from(tool, tool.request.at("path")));
  require_folder(path);
  if (!tool.request.at("allow_network_mounts") && is_on_network_mount(path)) {
    throw Refused("invalid", in_quotes(path) + " is on a network mount, where changes can go " +
                                 "unseen; allow network mounts to watch it all the same");
  }
  return path;
}

/// Gathers a folder's events as JSON lines. Past its limits it keeps only a `lost` event.
class FolderEvents {
 public:
  explicit FolderEvents(const Tool& tool)
      : tool_(tool),
        top_(folder_to_watch(tool)),
        watcher_(
            top_,
            [recursive = tool.request.at("recursive").get<bool>()](const std::string& /*path*/) {
              return recursive;
            },
            "created") {}

  /// Waits for events or for `other` to be readable, and says whether it is. All that happened
  /// before that has then been gathered.
  bool gather(int other = -1) {
    std::array<pollfd, 2> waiting{{{other, POLLIN}, {watcher_.descriptor(), POLLIN}}};
    poll(waiting.data(), waiting.size(), -1);
    // Reads only what is queued by now, so that a flood cannot keep a query waiting.
    int queued = 0;
    ioctl(watcher_.descriptor(), FIONREAD, &queued);
    std::optional<FileEntries> entries;
    for (; queued > 0; queued -= TreeWatcher::taken_bytes_min) {
      for (const Change& change : watcher_.take()) keep(change, entries);
    }
    return waiting.front().revents != 0;
  }

  std::string take() {
    std::string text(std::exchange(lost_, false) ? lost_event : "");
    text += std::exchange(lines_, {});
    count_ = 0;
    last_ = {};
    return text;
  }

  [[nodiscard]] bool has_ended() const { return watcher_.has_ended(); }

 private:
  void keep(const Change& change, std::optional<FileEntries>& entries) {
    // A repeat takes the place of the event before, whose entry is out of date.
    if (change == last_) {
      lines_.resize(last_start_);
      --count_;
    }
    lost_ = lost_ || change.kind == changes_lost || count_ == kept_events_max ||
            lines_.size() > kept_event_bytes_max;
    if (lost_) {
      lines_.clear();
      last_ = {};
      return;
    }
    Json event{{"name", protocol::name_to_text(change.path)}, {"kind", change.kind}};
    const std::string path = child_of(top_, change.path);
    const bool is_gone = change.kind == "removed" || change.kind == "renamed";
    struct stat status{};
    if (tool_.request.at("with_entries") && !is_gone && lstat(path.c_str(), &status) == 0) {
      if (!entries) entries.emplace(tool_);
      event["entry"] = entries->describe(path, status);
    }
    last_ = change;
    last_start_ = lines_.size();
    lines_ += json_line(event);
    ++count_;
  }

  const Tool& tool_;
  std::string top_;
  TreeWatcher watcher_;
  std::string lines_;
  std::size_t count_ = 0;
  Change last_;
  std::size_t last_start_ = 0;
  bool lost_ = false;
};

std::string watcher_address(const std::string& id) {
  return watcher_name + ('-' + id.substr(0, id.find('-')));
}

// A watcher's main loop. Each answer begins with a newline, since an empty one means no watcher.
[[noreturn]] void serve_events(FolderEvents& events, const std::string& id, Descriptor listener) {
  for (;;) {
    try {
      if (!events.gather(listener.number())) continue;
      const Descriptor client = accept_client(listener);
      if (!client.is_open()) continue;
      const Json query = read_query(client);
      if (query.at("id") != id) continue;
      if (query.at("stop")) listener.close();  // First, so that its place is free at once.
      write_all(client.number(), '\n' + (listener.is_open() ? events.take() : ""));
    } catch (const std::exception& error) {
      report(error.what());
    }
    if (!listener.is_open()) _exit(0);
  }
}

std::string ask_watcher(const Tool& tool, bool stop) {
  const std::string id = tool.request.at("id");
  const std::string answer =
      ask_daemon(watcher_address(id), "watcher", {{"id", id}, {"stop", stop}});
  if (answer.empty()) throw Refused("not_found", "the sandbox has no watcher " + in_quotes(id));
  return answer.substr(1);
}

}  // namespace

Json stream_folder_events(const Tool& tool) {
  FolderEvents events(tool);
  tool.announce(Json::object());
  while (!events.has_ended()) {
    events.gather();
    write_all(tool.pipe, events.take());
  }
  return Json::object();
}

Json start_watcher(const Tool& tool) {
  FolderEvents events(tool);
  std::uint64_t random = 0;
  check(getrandom(&random, sizeof random, GRND_INSECURE), "make an id");
  for (int place = 0; place < watchers_max; ++place) {
    const std::string id = std::to_string(place) + '-' + std::to_string(random);
    Descriptor listener = claim_address(watcher_address(id));
    if (!listener.is_open()) continue;
    if (fork_daemon(watcher_name)) serve_events(events, id, std::move(listener));
    write_all(tool.pipe, json_line({{"id", id}}));
    return Json::object();
  }
  throw Refused("exhausted", "the sandbox has " + std::to_string(watchers_max) +
                                 " watchers already; stop those that are no longer needed");
}

Json poll_watcher(const Tool& tool) {
  write_all(tool.pipe, ask_watcher(tool, false));
  return Json::object();
}

Json stop_watcher(const Tool& tool) {
  ask_watcher(tool, true);
  return Json::object();
}

}  // namespace airlock::guest
