#include "service/files/root_file_requests.hpp"

#include "service/files/file_tool_call.hpp"

namespace airlock {

struct WrittenFile {
  std::string path;
};
BOOST_DESCRIBE_STRUCT(WrittenFile, (), (path))

struct StartedWatcher {
  std::string id;
};
BOOST_DESCRIBE_STRUCT(StartedWatcher, (), (id))

namespace {

constexpr std::size_t uploaded_files_max = 10'000;
constexpr std::size_t uploaded_path_bytes_max = 1024 * 1024;

template <class Record>
Record only_record(std::string_view answer) {
  return record_from<Record>(take_json_line(answer));
}

std::vector<FolderEvent> folder_events_from(std::string_view lines) {
  std::vector<FolderEvent> events = records_from<FolderEvent>(lines);
  if (std::ranges::count(events, ChangeKind::lost, &FolderEvent::kind) == 0) return events;
  throw Failure(Errc::rate_limited,
                "the watch overflowed, and some events are lost; list the directory again, and "
                "read events more often or watch less");
}

Task<std::vector<FolderEvent>> next_folder_events(std::shared_ptr<FileToolCall> call) {
  co_return folder_events_from(co_await call->await_lines());
}

Task<void> send_sequence(FileToolCall& call, const FileSequence& files, FilesAccessed& access) {
  std::size_t path_bytes = 0;
  while (const std::optional<std::string> path = co_await files.next_path()) {
    path_bytes += path->size();
    if (access.paths.size() == uploaded_files_max || path_bytes > uploaded_path_bytes_max) {
      throw Failure(Errc::invalid_request,
                    "an upload may have at most 10,000 files, and 1 MiB of paths");
    }
    // Before the file is named, so that a body that is bad from its start makes no folder.
    std::string bytes = co_await files.bytes();
    access.paths.push_back(*path);
    co_await call.write(to_text({{"path", *path}}) + '\n');
    while (!bytes.empty()) {
      access.bytes += bytes.size();
      co_await call.write(to_text({{"size", bytes.size()}}) + '\n' + bytes);
      bytes = co_await files.bytes();
    }
  }
  if (access.paths.empty()) throw Failure(Errc::invalid_request, "the upload has no file in it");
}

}  // namespace

bool says_disk_full(const Error& error) {
  return error.code == Errc::failed_precondition &&
         (error.message.ends_with("No space left on device") ||
          error.message.ends_with("Disk quota exceeded"));
}

RootFileRequests FileRequests::as_root(FileScope scope) const {
  return {context_, std::move(scope)};
}

Task<std::string> RootFileRequests::run(FilesAccessed access, Json fields) const {
  const auto call =
      co_await FileToolCall::open(context_, scope_, "root_" + access.verb, std::move(fields));
  std::string answer = co_await call->finish();
  co_await call->record(std::move(access));
  co_return answer;
}

Task<FileEntry> RootFileRequests::stat(std::string path) const {
  co_return only_record<FileEntry>(co_await run({"stat", {path}}, {{"path", path}}));
}

Task<std::vector<FileEntry>> RootFileRequests::list(std::string path, int depth) const {
  const std::string answer = co_await run({"list", {path}}, {{"path", path}, {"depth", depth}});
  co_return co_await context_.services.on_pool([&] { return records_from<FileEntry>(answer); });
}

Task<Download> RootFileRequests::read(std::string path, ByteRange range) const {
  Json fields = range;
  fields["path"] = path;
  const auto call = co_await FileToolCall::open(context_, scope_, "root_read", std::move(fields));
  co_return co_await begin_download(call, {"read", {path}});
}

Task<std::vector<std::string>> RootFileRequests::upload(FileSequence files,
                                                        FileMetadata metadata) const {
  const auto call =
      co_await FileToolCall::open(context_, scope_, "root_write", {{"metadata", metadata}});
  co_await call->opened();
  FilesAccessed access{"write"};
  std::string answer;
  const auto send = [&]() -> Task<void> {
    co_await send_sequence(*call, files, access);
    answer = co_await call->finish();
  };
  const std::optional<Error> error = co_await error_from(send());
  // An upload that fails may still have changed its earlier files.
  if (!access.paths.empty()) co_await call->record(access);
  if (error) throw Failure(*error);

  std::vector<std::string> paths;
  for (WrittenFile& file : records_from<WrittenFile>(answer)) paths.push_back(std::move(file.path));
  if (paths.size() != access.paths.size()) throw malformed_answer();
  co_return paths;
}

Task<std::optional<FileEntry>> RootFileRequests::make_folder(std::string path) const {
  const std::string answer = co_await run({"mkdir", {path}}, {{"path", path}});
  if (answer.empty()) co_return std::nullopt;
  co_return only_record<FileEntry>(answer);
}

Task<FileEntry> RootFileRequests::rename(std::string path, std::string new_path) const {
  co_return only_record<FileEntry>(
      co_await run({"rename", {path, new_path}}, {{"path", path}, {"new_path", new_path}}));
}

Task<void> RootFileRequests::remove(std::string path) const {
  co_await run({"remove", {path}}, {{"path", path}, {"recursive", true}});
}

Task<NextFolderEvents> RootFileRequests::watch(FolderWatchSpec spec) const {
  const auto call = co_await FileToolCall::open(context_, scope_, "root_watch", spec);
  co_await call->opened();
  co_await call->record({"watch", {spec.path}});
  co_return NextFolderEvents([call] { return next_folder_events(call); });
}

Task<std::string> RootFileRequests::start_watcher(FolderWatchSpec spec) const {
  co_return only_record<StartedWatcher>(co_await run({"watcher_start", {spec.path}}, spec)).id;
}

Task<std::vector<FolderEvent>> RootFileRequests::poll_watcher(std::string id) const {
  const auto call =
      co_await FileToolCall::open(context_, scope_, "root_watcher_poll", {{"id", id}});
  const std::string answer = co_await call->finish();
  if (answer.empty()) co_return std::vector<FolderEvent>();
  co_await call->record({"watcher_poll"});
  co_return co_await context_.services.on_pool([&] { return folder_events_from(answer); });
}

Task<void> RootFileRequests::stop_watcher(std::string id) const {
  co_await run({"watcher_stop"}, {{"id", id}});
}

}  // namespace airlock
