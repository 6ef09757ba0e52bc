#pragma once

#include "guest/agent/tools/tool.hpp"

/// The tools behind the API's file calls. Paths in their JSON are spelled as in file_names.hpp.
namespace airlock::guest {

nlohmann::json stat_path(const Tool& tool);
nlohmann::json list_folder(const Tool& tool);
nlohmann::json send_file(const Tool& tool);
nlohmann::json send_archive(const Tool& tool);

nlohmann::json receive_files(const Tool& tool);
nlohmann::json receive_archive(const Tool& tool);
nlohmann::json receive_sequence(const Tool& tool);
nlohmann::json make_folder(const Tool& tool);
nlohmann::json make_folder_for_user(const Tool& tool);
nlohmann::json remove_path(const Tool& tool);
nlohmann::json set_attributes(const Tool& tool);
nlohmann::json rename_path(const Tool& tool);

nlohmann::json watch_path(const Tool& tool);
nlohmann::json enable_tracking(const Tool& tool);
nlohmann::json disable_tracking(const Tool& tool);
nlohmann::json send_tracked_changes(const Tool& tool);

nlohmann::json stream_folder_events(const Tool& tool);
nlohmann::json start_watcher(const Tool& tool);
nlohmann::json poll_watcher(const Tool& tool);
nlohmann::json stop_watcher(const Tool& tool);

}  // namespace airlock::guest
