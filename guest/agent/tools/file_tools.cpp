#include "guest/agent/tools/file_tools.hpp"

#include "guest/agent/tools/file_access.hpp"

namespace airlock::guest {
namespace {

/// For benchmarks of the link alone: discards its input, and then sends `bytes` bytes.
nlohmann::json exercise_link(const Tool& tool) {
  while (!read_block(tool.pipe).empty()) {
  }
  const std::string block(block_bytes, 'x');
  for (std::uint64_t left = tool.request.at("bytes"); left > 0;) {
    const std::string_view part = std::string_view(block).substr(0, left);
    write_all(tool.pipe, part);
    left -= part.size();
  }
  return nlohmann::json::object();
}

}  // namespace

ToolTable file_tools() {
  return {{"stat", stat_path},
          {"list", list_folder},
          {"read", send_file},
          {"read_tar", send_archive},
          {"write", receive_files},
          {"write_tar", receive_archive},
          {"mkdir", make_folder},
          {"remove", remove_path},
          {"rename", rename_path},
          {"watch", watch_path},
          {"changes_enable", enable_tracking},
          {"changes_disable", disable_tracking},
          {"modified", send_tracked_changes},
          {"exercise_link", exercise_link}};
}

ToolTable root_file_tools() {
  return {{"root_stat", stat_path},
          {"root_list", list_folder},
          {"root_read", send_file},
          {"root_write", receive_sequence},
          {"root_mkdir", make_folder_for_user},
          {"root_remove", remove_path},
          {"root_rename", rename_path},
          {"root_set_attributes", set_attributes},
          {"root_watch", stream_folder_events},
          {"root_watcher_start", start_watcher},
          {"root_watcher_poll", poll_watcher},
          {"root_watcher_stop", stop_watcher}};
}

}  // namespace airlock::guest
