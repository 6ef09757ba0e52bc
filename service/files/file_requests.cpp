#include "service/files/file_requests.hpp"

#include "guest/protocol/file_names.hpp"
#include "service/files/change_attempt.hpp"
#include "service/files/file_tool_call.hpp"
#include "service/internals.hpp"

namespace airlock {

struct WrittenFile {
  std::string path;
};
BOOST_DESCRIBE_STRUCT(WrittenFile, (), (path))

namespace {

constexpr std::size_t uploaded_files_max = 10'000;
constexpr std::size_t uploaded_path_bytes_max = 1024 * 1024;

Task<void> send_sequence(FileToolCall& call, const FileSequence& files, FilesAccessed& access) {
  std::size_t path_bytes = 0;
  while (const std::optional<std::string> path = co_await files.next_path()) {
    path_bytes += path->size();
    if (access.paths.size() == uploaded_files_max || path_bytes > uploaded_path_bytes_max) {
      throw Failure(Errc::invalid_request,
                    "an upload may have at most 10,000 files, and 1 MiB of paths");
    }
    // Read before the file is named, so that a body that is bad from its start makes no folder.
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

FileEntry entry_from(FileInfo own) { return {std::move(own)}; }

Task<void> send_change(FileToolCall& call, std::vector<FileWrite>& attachments,
                       std::string& answer) {
  for (FileWrite& file : attachments) co_await call.write(std::move(file.bytes));
  answer = co_await call.finish();
}

Task<void> record_partly_done(const FileToolCall& call, const FilesAccessed& access,
                              const std::optional<ChangeAttempt>& keyed) {
  if (!keyed) co_return co_await call.record_unsettled(access);
  if (const std::optional<Event> mark = co_await keyed->mark_partly_done()) {
    co_await call.record_unsettled(access, Events(1, *mark));
  }
}

}  // namespace

std::string path_from_bytes(std::string_view bytes) { return protocol::name_to_text(bytes); }

std::optional<std::string> bytes_of_path(std::string_view path) {
  return protocol::name_from_text(path);
}

bool says_disk_full(const Error& error) {
  return error.code == Errc::failed_precondition &&
         (error.message.ends_with("No space left on device") ||
          error.message.ends_with("Disk quota exceeded"));
}

FileRequests::FileRequests(const RequestContext& context)
    : context_(context), key_released_(context.services.runtime.io) {}

Task<std::string> FileRequests::run(FileScope scope, FilesAccessed access, Json fields) const {
  const auto call =
      co_await FileToolCall::open(context_, std::move(scope), access.verb, std::move(fields));
  std::string answer = co_await call->finish();
  co_await call->record(std::move(access));
  co_return answer;
}

Task<FileEntry> FileRequests::stat(FileScope scope, std::string path) const {
  const std::string answer = co_await run(scope, {"stat", {path}}, {{"path", path}});
  co_return scope.as_root ? only_record<FileEntry>(answer)
                          : entry_from(only_record<FileInfo>(answer));
}

Task<FileEntry> FileRequests::set_attributes(FileScope scope, std::string path,
                                             FileAttributes attributes) const {
  Json fields = attributes;
  fields["path"] = path;
  co_return only_record<FileEntry>(co_await run(scope, {"set_attributes", {path}}, fields));
}

Task<std::vector<FileEntry>> FileRequests::list(FileScope scope, std::string path,
                                                int depth) const {
  const std::string answer =
      co_await run(scope, {"list", {path}}, {{"path", path}, {"depth", depth}});
  co_return co_await context_.services.on_pool([&] {
    if (scope.as_root) return records_from<FileEntry>(answer);
    std::vector<FileEntry> entries;
    for (FileInfo& own : records_from<FileInfo>(answer))
      entries.push_back(entry_from(std::move(own)));
    return entries;
  });
}

Task<Download> FileRequests::read(FileScope scope, std::string path, ByteRange range) const {
  Json fields = range;
  fields["path"] = path;
  co_return co_await begin_download(
      co_await FileToolCall::open(context_, std::move(scope), "read", std::move(fields)),
      {"read", {path}});
}

Task<Download> FileRequests::read_tar(FileScope scope, std::string path) const {
  co_return co_await begin_download(
      co_await FileToolCall::open(context_, std::move(scope), "read_tar", {{"path", path}}),
      {"read_tar", {path}});
}

Task<std::uint64_t> FileRequests::upload(FileScope scope, std::string path, FileFormat format,
                                         bool parents, NextBytes body, bool replaces) const {
  FilesAccessed access{format == FileFormat::tar ? "write_tar" : "write", {path}};
  Json fields{{"path", path}};
  if (format == FileFormat::raw) fields = {{"files", Json::array({fields})}};
  fields["parents"] = parents;
  fields["replaces"] = replaces;
  const auto call = co_await FileToolCall::open(context_, std::move(scope), access.verb, fields);
  co_await call->opened();

  const auto send = [&]() -> Task<void> {
    for (std::string bytes; !(bytes = co_await body()).empty();) {
      access.bytes += bytes.size();
      co_await call->write(std::move(bytes));
    }
    co_await call->finish();
  };
  const std::optional<Error> error = co_await error_from(send());
  // An archive that fails has still changed the files that came before.
  if (!error || format == FileFormat::tar) co_await call->record(access);
  if (error) throw Failure(*error);
  co_return access.bytes;
}

Task<std::vector<std::string>> FileRequests::upload(FileScope scope, FileSequence files,
                                                    FileMetadata metadata, bool replaces) const {
  const auto call = co_await FileToolCall::open(context_, std::move(scope), "write",
                                                {{"metadata", metadata}, {"replaces", replaces}});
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

Task<void> FileRequests::write(FileScope scope, std::optional<Idempotency> idempotency,
                               std::vector<FileWrite> files, bool parents) {
  FilesAccessed access{"write"};
  Json entries = Json::array();
  for (const FileWrite& file : files) {
    entries.push_back({{"path", file.path}, {"append", file.append}, {"size", file.bytes.size()}});
    access.paths.push_back(file.path);
    access.bytes += file.bytes.size();
  }
  return discard(change(std::move(scope), std::move(idempotency), std::move(access),
                        {{"files", std::move(entries)}, {"parents", parents}}, std::move(files)));
}

Task<std::optional<FileEntry>> FileRequests::rename(FileScope scope,
                                                    std::optional<Idempotency> idempotency,
                                                    std::string path, std::string new_path) {
  return change(std::move(scope), std::move(idempotency), {"rename", {path, new_path}},
                {{"path", path}, {"new_path", new_path}});
}

Task<std::optional<FileEntry>> FileRequests::make_folder(FileScope scope,
                                                         std::optional<Idempotency> idempotency,
                                                         std::string path, bool parents) {
  return change(std::move(scope), std::move(idempotency), {"mkdir", {path}},
                {{"path", path}, {"parents", parents}});
}

Task<void> FileRequests::remove(FileScope scope, std::optional<Idempotency> idempotency,
                                std::string path, bool recursive) {
  return discard(change(std::move(scope), std::move(idempotency), {"remove", {path}},
                        {{"path", path}, {"recursive", recursive}}));
}

// The key is claimed when the work is recorded, so a failed request leaves it free. Until then the
// log cannot stop a duplicate: a concurrent one waits here, and ChangeAttempt checks a retry.
Task<std::optional<FileEntry>> FileRequests::change(FileScope scope,
                                                    std::optional<Idempotency> idempotency,
                                                    FilesAccessed access, Json fields,
                                                    std::vector<FileWrite> attachments) {
  std::optional<ChangeAttempt> keyed;
  if (idempotency) keyed.emplace(context_, scope.caller, scope.sandbox, *idempotency);
  std::string answer;
  const auto carry_out = [&](Events claim) -> Task<void> {
    const auto call = co_await FileToolCall::open(context_, scope, access.verb, fields,
                                                  keyed ? &*keyed : nullptr);
    if (const std::optional<Error> error =
            co_await error_from(send_change(*call, attachments, answer))) {
      if (reason_from(*error, "").code == "partly_done") {
        co_await record_partly_done(*call, access, keyed);
      }
      if (keyed) co_await keyed->withdraw_if_refused(*error);
      throw Failure(*error);
    }
    co_await call->record(access, std::move(claim));
  };
  if (!idempotency) {
    co_await carry_out({});
    co_return scope.as_root && !answer.empty() ? std::optional(only_record<FileEntry>(answer))
                                               : std::nullopt;
  }

  const std::string key = scope.caller.tenant + '\n' + idempotency->scoped_key;
  co_await key_released_.until([&] { return keys_in_use_.insert(key).second; });
  const std::optional<Error> error = co_await error_from(discard(
      context_.gate.once(scope.caller, idempotency, {.sandbox = scope.sandbox}, carry_out)));
  keys_in_use_.erase(key);
  key_released_.notify();
  if (error) throw Failure(*error);
  co_return std::nullopt;
}

}  // namespace airlock
