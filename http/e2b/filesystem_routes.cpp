#include "http/e2b/connect.hpp"
#include "http/e2b/file_call.hpp"

namespace airlock::http::e2b {
namespace {

constexpr std::size_t watcher_id_bytes_max = 64;

/// Protobuf leaves an empty string out. It stands for `otherwise`.
std::string read_message_path(const Field& field, std::string_view otherwise = {}) {
  const std::string path = field ? field.text(guest_path_bytes_max) : "";
  return core_path(path.empty() ? otherwise : path);
}

FolderWatchSpec read_folder_watch(const Field& message) {
  const auto flag = [&](const char* name) { return message[name] && message[name].boolean(); };
  return {read_message_path(message["path"], "~"), flag("recursive"), flag("includeEntry"),
          flag("allowNetworkMounts")};
}

std::string read_watcher_id(const Field& message) {
  return message["watcherId"] ? message["watcherId"].text(watcher_id_bytes_max) : "";
}

Task<Json> stat_entry(FileRequests& files, FileScope scope, const Field& message) {
  const FileEntry entry = co_await files.stat(scope, read_message_path(message["path"], "~"));
  co_return Json{{"entry", describe_entry(entry)}};
}

Task<Json> make_directory(FileRequests& files, FileScope scope, const Field& message) {
  const std::string path = read_message_path(message["path"], "~");
  const std::optional<FileEntry> entry =
      co_await files.make_folder(scope, std::nullopt, path, true);
  if (!entry) throw ConnectError("already_exists", "the directory exists already: " + path);
  co_return Json{{"entry", describe_entry(*entry)}};
}

Task<Json> move_entry(FileRequests& files, FileScope scope, const Field& message) {
  const std::optional<FileEntry> entry =
      co_await files.rename(scope, std::nullopt, read_message_path(message["source"]),
                            read_message_path(message["destination"]));
  if (!entry) throw Failure(Errc::operation_failed, "the guest's answer has the wrong shape");
  co_return Json{{"entry", describe_entry(*entry)}};
}

Task<Json> list_directory(FileRequests& files, FileScope scope, const Field& message) {
  const std::int64_t depth = message["depth"] ? message["depth"].integer(0, UINT32_MAX) : 1;
  const std::vector<FileEntry> found =
      co_await files.list(scope, read_message_path(message["path"], "~"),
                          static_cast<int>(std::clamp<std::int64_t>(depth, 1, INT32_MAX)));
  Json entries = Json::array();
  for (const FileEntry& entry : found) entries.push_back(describe_entry(entry));
  co_return Json{{"entries", std::move(entries)}};
}

Task<Json> remove_entry(FileRequests& files, FileScope scope, const Field& message) {
  co_await files.remove(scope, std::nullopt, read_message_path(message["path"]), true);
  co_return Json::object();
}

Task<Json> create_watcher(FileRequests& files, FileScope scope, const Field& message) {
  const std::string id = co_await files.start_watcher(scope, read_folder_watch(message));
  co_return Json{{"watcherId", id}};
}

Task<Json> get_watcher_events(FileRequests& files, FileScope scope, const Field& message) {
  const std::vector<FolderEvent> polled =
      co_await files.poll_watcher(scope, read_watcher_id(message));
  Json events = Json::array();
  for (const FolderEvent& event : polled) events.push_back(describe_folder_event(event));
  co_return Json{{"events", std::move(events)}};
}

Task<Json> remove_watcher(FileRequests& files, FileScope scope, const Field& message) {
  co_await files.stop_watcher(scope, read_watcher_id(message));
  co_return Json::object();
}

using FilesystemMethod = Task<Json> (*)(FileRequests&, FileScope, const Field&);

Task<Response> serve_filesystem_method(const EnvdCall& call, FilesystemMethod method) {
  const Json message = co_await read_message(call);
  co_return json_response(
      200, co_await method(call.core.files(), scope_of(call, call.user()), Field(message)));
}

EnvdRoute filesystem_method(const std::string& name, FilesystemMethod method) {
  return {"POST", "/filesystem.Filesystem/" + name, EnvdStyle::unary,
          [method](const EnvdCall& call) { return serve_filesystem_method(call, method); }};
}

Task<void> send_folder_events(NextFolderEvents next, SendMessages send) {
  std::vector<std::string> messages{R"({"start":{}})"};
  while (!messages.empty()) {
    co_await send(std::exchange(messages, {}));
    const std::vector<FolderEvent> events = co_await next();
    for (const FolderEvent& event : events) {
      messages.push_back(to_text({{"filesystem", describe_folder_event(event)}}));
    }
  }
}

Task<Response> watch_directory(const EnvdCall& call) {
  const Json message = co_await read_message(call);
  const NextFolderEvents next = co_await call.core.files().watch(scope_of(call, call.user()),
                                                                 read_folder_watch(Field(message)));
  co_return stream_response(call, R"({"keepalive":{}})", [next](SendMessages send) {
    return send_folder_events(next, std::move(send));
  });
}

}  // namespace

std::vector<EnvdRoute> filesystem_routes() {
  return {filesystem_method("Stat", stat_entry),
          filesystem_method("MakeDir", make_directory),
          filesystem_method("Move", move_entry),
          filesystem_method("ListDir", list_directory),
          filesystem_method("Remove", remove_entry),
          filesystem_method("CreateWatcher", create_watcher),
          filesystem_method("GetWatcherEvents", get_watcher_events),
          filesystem_method("RemoveWatcher", remove_watcher),
          {"POST", "/filesystem.Filesystem/WatchDir", EnvdStyle::streaming, watch_directory},
          {"GET", "/files", EnvdStyle::plain, download_file},
          {"POST", "/files", EnvdStyle::plain, upload_files}};
}

}  // namespace airlock::http::e2b
