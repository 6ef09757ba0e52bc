#include <fmt/core.h>

#include "base/crypto.hpp"
#include "http/native/file_call.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t mebibyte = 1024 * 1024;
constexpr std::size_t content_bytes_max = 16 * mebibyte;
constexpr std::size_t batch_bytes_max = 3 * mebibyte;
constexpr std::size_t batch_entries_max = 256;

Response ok_response() { return json_response(200, {{"ok", true}}); }

Json describe_file(const FileInfo& file) {
  Json entry{{"path", file.path},
             {"name", file.path == "/" ? "/" : file.path.substr(file.path.rfind('/') + 1)},
             {"file_type", file.type},
             {"size_bytes", file.size_bytes},
             {"mode", file.mode},
             {"modified_at", describe_guest_time(file.modified_ms)},
             {"owner_uid", file.owner_uid},
             {"owner_gid", file.owner_gid},
             {"link_count", file.link_count}};
  if (file.symlink_target) entry["symlink_target"] = *file.symlink_target;
  return entry;
}

Task<Response> stat_file(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const FileEntry file = co_await call.core.files().stat(read_scope_for_reading(call, body),
                                                         read_file_path(body["path"]));
  co_return json_response(200, {{"entry", describe_file(file.own)}});
}

Task<Response> list_files(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const int depth = body["depth"] ? static_cast<int>(body["depth"].integer(1, INT_MAX)) : 1;
  const std::vector<FileEntry> files = co_await call.core.files().list(
      read_scope_for_reading(call, body), read_file_path(body["path"]), depth);
  co_return co_await blocking(call.core.runtime().pool, [&] {
    Json entries = Json::array();
    for (const FileEntry& file : files) entries.push_back(describe_file(file.own));
    return json_response(200, {{"entries", std::move(entries)}});
  });
}

Task<Response> read_file_part(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  ByteRange range;
  if (body["offset"]) range.offset = body["offset"].integer(0, INT64_MAX);
  range.length = body["length"].integer(1, content_bytes_max);
  const std::string path = read_file_path(body["path"]);
  co_return download_response(
      co_await call.core.files().read(read_scope_for_reading(call, body), path, range),
      "application/octet-stream", path.substr(path.rfind('/') + 1));
}

struct WriteRequest {
  FileScope scope;
  std::vector<FileWrite> files;
  bool parents = false;
  Idempotency idempotency;
};

FileWrite read_file_write(const Field& entry, std::size_t bytes_max) {
  return {read_file_path(entry["path"]), entry["data_base64"].base64(bytes_max),
          read_flag(entry["append"])};
}

std::vector<FileWrite> read_single(const Field& body) {
  std::vector<FileWrite> files;
  files.push_back(read_file_write(body, content_bytes_max));
  return files;
}

std::vector<FileWrite> read_batch(const Field& body) {
  const Field entries = body["entries"];
  if (entries.array().size() > batch_entries_max) {
    entries.refuse(fmt::format("may have at most {} entries", batch_entries_max));
  }
  std::vector<FileWrite> files;
  std::size_t bytes = 0;
  for (const Json& entry : entries.array()) {
    const FileWrite& file =
        files.emplace_back(read_file_write(entries.part(entry), batch_bytes_max));
    bytes += file.path.size() + file.bytes.size();
    if (bytes > batch_bytes_max) entries.refuse("may have at most 3 MiB of data and paths");
    if (file.append && read_flag(body["parents"])) body["parents"].refuse("cannot go with append");
  }
  return files;
}

/// On the pool, since these bodies are large.
Task<WriteRequest> read_write_request(const Call& call,
                                      std::vector<FileWrite> (*read_files)(const Field&)) {
  WriteRequest request;
  std::optional<InvalidRequest> refusal;  // The pool would drop its status.
  co_await blocking(call.core.runtime().pool, [&] {
    try {
      const Json json = call.json_body();
      const Field body(json);
      request = {read_file_scope(call, body), read_files(body), read_flag(body["parents"])};
      Json meaning = Json::array({request.scope.user, request.parents});
      for (const FileWrite& file : request.files) {
        meaning.push_back({file.path, file.append, to_hex(sha256(file.bytes))});
      }
      request.idempotency = call.idempotency(meaning);
    } catch (const InvalidRequest& thrown) {
      refusal = thrown;
    }
  });
  if (refusal) throw InvalidRequest(*refusal);
  co_return request;
}

Task<void> carry_out(const Call& call, WriteRequest request) {
  return call.core.files().write(std::move(request.scope), std::move(request.idempotency),
                                 std::move(request.files), request.parents);
}

Task<Response> write_file(const Call& call) {
  WriteRequest request = co_await read_write_request(call, read_single);
  const std::size_t bytes = request.files.front().bytes.size();
  co_await carry_out(call, std::move(request));
  co_return json_response(200, {{"bytes_written", bytes}});
}

Task<Response> write_batch(const Call& call) {
  WriteRequest request = co_await read_write_request(call, read_batch);
  const std::size_t files = request.files.size();
  co_await carry_out(call, std::move(request));
  co_return json_response(200, {{"files_written", files}});
}

Task<Response> make_directory(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const FileScope scope = read_file_scope(call, body);
  const std::string path = read_file_path(body["path"]);
  const bool parents = read_flag(body["parents"], true);
  co_await call.core.files().make_folder(scope, call.idempotency({scope.user, path, parents}), path,
                                         parents);
  co_return ok_response();
}

Task<Response> remove_file(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const FileScope scope = read_file_scope(call, body);
  const std::string path = read_file_path(body["path"]);
  const bool recursive = read_flag(body["recursive"]);
  co_await call.core.files().remove(scope, call.idempotency({scope.user, path, recursive}), path,
                                    recursive);
  co_return ok_response();
}

Task<Response> rename_file(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const FileScope scope = read_file_scope(call, body);
  const std::string from = read_file_path(body["old_path"]);
  const std::string to = read_file_path(body["new_path"]);
  co_await call.core.files().rename(scope, call.idempotency({scope.user, from, to}), from, to);
  co_return ok_response();
}

}  // namespace

std::vector<Route> file_verb_routes() {
  const std::string files = "/sandboxes/{sandbox_id}/files:";
  // Base64, and room for what else a body has.
  const auto body_for = [](std::size_t bytes) { return BodyPlan{bytes / 3 * 4 + 2 * mebibyte}; };
  return {{"POST", files + "stat", stat_file},
          {"POST", files + "list", list_files},
          {"POST", files + "read", read_file_part},
          {"POST", files + "write", write_file, Access::member, body_for(content_bytes_max)},
          {"POST", files + "write_batch", write_batch, Access::member, body_for(batch_bytes_max)},
          {"POST", files + "mkdir", make_directory},
          {"POST", files + "remove", remove_file},
          {"POST", files + "rename", rename_file}};
}

}  // namespace airlock::http::native
