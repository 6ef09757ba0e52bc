#include <poll.h>

#include "guest/agent/refusal.hpp"
#include "guest/agent/tools/file_access.hpp"
#include "guest/agent/tools/file_tools.hpp"
#include "guest/agent/tools/tree_watcher.hpp"
#include "guest/protocol/file_names.hpp"

namespace airlock::guest {

nlohmann::json watch_path(const Tool& tool) {
  const std::string path = without_final_slash(path_from(tool, tool.request.at("path")));
  struct stat status{};
  check(stat(path.c_str(), &status), "watch", in_quotes(path));
  // A file is watched through its folder, so that the watch outlives its replacement.
  const bool is_folder = S_ISDIR(status.st_mode);
  const std::string top = is_folder ? path : parent_of(path);
  const bool recursive = is_folder && tool.request.at("recursive");
  TreeWatcher watcher(top, [recursive](const std::string& /*path*/) { return recursive; });
  tool.announce(nlohmann::json::object());

  while (!watcher.has_ended()) {
    pollfd waiting{.fd = watcher.descriptor(), .events = POLLIN};
    poll(&waiting, 1, -1);
    std::string lines;
    for (const Change& change : watcher.take()) {
      const std::string changed = child_of(top, change.path);
      if (!is_folder && changed != path && change.kind != changes_lost) continue;
      const nlohmann::json line{{"path", protocol::name_to_text(changed)}, {"kind", change.kind}};
      lines += line.dump() + '\n';
    }
    write_all(tool.pipe, lines);
  }
  return nlohmann::json::object();
}

}  // namespace airlock::guest
