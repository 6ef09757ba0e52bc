#include "service/files/file_requests.hpp"

#include "guest/protocol/file_names.hpp"
#include "service/files/change_attempt.hpp"
#include "service/files/file_tool_call.hpp"

namespace airlock {
namespace {

Task<void> send_change(FileToolCall& call, std::vector<FileWrite>& attachments) {
  for (FileWrite& file : attachments) co_await call.write(std::move(file.bytes));
  co_await call.finish();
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

Task<FileInfo> FileRequests::stat(FileScope scope, std::string path) const {
  const auto call =
      co_await FileToolCall::open(context_, std::move(scope), "stat", {{"path", path}});
  const std::string answer = co_await call->finish();
  std::string_view lines = answer;
  auto info = record_from<FileInfo>(take_json_line(lines));
  co_await call->record({"stat", {path}});
  co_return info;
}

Task<std::vector<FileInfo>> FileRequests::list(FileScope scope, std::string path, int depth) const {
  const auto call = co_await FileToolCall::open(context_, std::move(scope), "list",
                                                {{"path", path}, {"depth", depth}});
  const std::string answer = co_await call->finish();
  co_await call->record({"list", {path}});
  co_return co_await context_.services.on_pool([&] { return records_from<FileInfo>(answer); });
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
                                         bool parents, NextBytes body) const {
  FilesAccessed access{format == FileFormat::tar ? "write_tar" : "write", {path}};
  Json fields{{"path", path}};
  if (format == FileFormat::raw) fields = {{"files", Json::array({fields})}};
  fields["parents"] = parents;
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

Task<void> FileRequests::write(FileScope scope, std::optional<Idempotency> idempotency,
                               std::vector<FileWrite> files, bool parents) {
  FilesAccessed access{"write"};
  Json entries = Json::array();
  for (const FileWrite& file : files) {
    entries.push_back({{"path", file.path}, {"append", file.append}, {"size", file.bytes.size()}});
    access.paths.push_back(file.path);
    access.bytes += file.bytes.size();
  }
  return change(std::move(scope), std::move(idempotency), std::move(access),
                {{"files", std::move(entries)}, {"parents", parents}}, std::move(files));
}

Task<void> FileRequests::rename(FileScope scope, std::optional<Idempotency> idempotency,
                                std::string path, std::string new_path) {
  return change(std::move(scope), std::move(idempotency), {"rename", {path, new_path}},
                {{"path", path}, {"new_path", new_path}});
}

Task<void> FileRequests::make_folder(FileScope scope, std::optional<Idempotency> idempotency,
                                     std::string path, bool parents) {
  return change(std::move(scope), std::move(idempotency), {"mkdir", {path}},
                {{"path", path}, {"parents", parents}});
}

Task<void> FileRequests::remove(FileScope scope, std::optional<Idempotency> idempotency,
                                std::string path, bool recursive) {
  return change(std::move(scope), std::move(idempotency), {"remove", {path}},
                {{"path", path}, {"recursive", recursive}});
}

// The key is claimed with the record of the work, so a request that fails leaves it free. Until
// then the log cannot hold a twin back, so that waits here, and ChangeAttempt holds a retry back.
Task<void> FileRequests::change(FileScope scope, std::optional<Idempotency> idempotency,
                                FilesAccessed access, Json fields,
                                std::vector<FileWrite> attachments) {
  std::optional<ChangeAttempt> keyed;
  if (idempotency) keyed.emplace(context_, scope.caller, scope.sandbox, *idempotency);
  const auto run = [&](Events claim) -> Task<void> {
    const auto call = co_await FileToolCall::open(context_, scope, access.verb, fields,
                                                  keyed ? &*keyed : nullptr);
    if (const std::optional<Error> error = co_await error_from(send_change(*call, attachments))) {
      if (reason_from(*error, "").code == "partly_done") {
        co_await record_partly_done(*call, access, keyed);
      }
      if (keyed) co_await keyed->withdraw_if_refused(*error);
      throw Failure(*error);
    }
    co_await call->record(access, std::move(claim));
  };
  if (!idempotency) co_return co_await run({});

  const std::string key = scope.caller.tenant + '\n' + idempotency->scoped_key;
  co_await key_released_.until([&] { return keys_in_use_.insert(key).second; });
  const std::optional<Error> error = co_await error_from(
      discard(context_.gate.once(scope.caller, idempotency, {.sandbox = scope.sandbox}, run)));
  keys_in_use_.erase(key);
  key_released_.notify();
  if (error) throw Failure(*error);
}

}  // namespace airlock
