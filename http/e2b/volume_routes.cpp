// E2B's calls for volumes, and for their content, which take the volume's own token.

#include "http/authentication.hpp"
#include "http/download.hpp"
#include "http/e2b/call.hpp"
#include "http/e2b/file_call.hpp"
#include "http/guest_time.hpp"
#include "http/transport/syntax.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/sandboxes/guest_requests.hpp"
#include "service/volumes/volume_requests.hpp"

namespace airlock::http::e2b {
namespace {

constexpr std::int64_t file_owner_max = UINT32_MAX - 1;
constexpr std::int64_t file_mode_max = 07777;
constexpr std::uint64_t volume_listing_depth_max = 100;

Json describe_volume(const Volume& volume) {
  return {{"volumeID", volume.id}, {"name", volume.name}};
}

Json describe_volume_with_token(const Call& call, const Volume& volume) {
  Json described = describe_volume(volume);
  described["token"] = call.caller.role == Role::auditor
                           ? ""
                           : call.credentials.handle(Handle::volume, keeper_of(volume.id),
                                                     call.credentials.token_of(call.caller));
  return described;
}

std::string volume_id_in(const Call& call) {
  const std::string& id = call.parameters.at("volume_id");
  if (!is_id(id, id_prefix::volume)) throw Failure(Errc::not_found, "there is no such volume");
  return id;
}

Task<Response> create_volume(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(body, {"name"});
  const Volume made = co_await call.core.volumes().create(
      call.caller, call.idempotency().value_or(Idempotency{}).scoped_key,
      body["name"].text(SIZE_MAX), VolumeRequests::size_mib_default);
  co_return json_response(201, describe_volume_with_token(call, made));
}

Task<Response> list_volumes(const Call& call) {
  Json listed = Json::array();
  for (const Volume& volume : co_await call.core.volumes().list(call.caller))
    listed.push_back(describe_volume(volume));
  co_return json_response(200, listed);
}

Task<Response> get_volume(const Call& call) {
  const Volume volume = co_await call.core.volumes().get(call.caller, volume_id_in(call));
  co_return json_response(200, describe_volume_with_token(call, volume));
}

Task<Response> delete_volume(const Call& call) {
  co_await call.core.volumes().remove(call.caller, volume_id_in(call));
  co_return Response{204};
}

/// The place in a volume that a content call is about.
struct VolumePlace {
  FileRequests& files;
  FileScope scope;
  std::string path;

  [[nodiscard]] Task<FileEntry> stat() const { return files.stat(scope, path); }
};

Task<VolumePlace> open_place(const Call& call) {
  const std::string id = volume_id_in(call);
  const ApiToken* source =
      call.credentials.source_of(Handle::volume, keeper_of(id), bearer_token(call.request));
  if (source == nullptr) throw Failure(Errc::unauthorized, "this is not the volume's token");
  Caller caller{(co_await call.core.guests().find(keeper_of(id))).tenant,
                {bind_to_token(call.core, call.request, *source), call.caller.cause.request_id}};
  if (!source->is_operators()) call.core.tenants().count_request(source->tenant);
  call.request.charge_to(source->tenant);
  std::string path = core_path(call.query("path").value_or(""));
  if (!path.starts_with('/')) path.insert(0, "/");
  co_return VolumePlace{call.core.files(), co_await call.core.volumes().open(caller, id), path};
}

Json describe_volume_entry(const FileEntry& entry) {
  const FileInfo& own = entry.own;
  Json described{{"name", shown_file_name(own.path)},
                 {"type", own.type == FileType::other ? "unknown" : name_of(own.type)},
                 {"path", shown_path(own.path)},
                 {"size", own.size_bytes},
                 {"mode", own.mode},
                 {"uid", own.owner_uid},
                 {"gid", own.owner_gid},
                 {"atime", describe_guest_time(entry.accessed_ms)},
                 {"mtime", describe_guest_time(own.modified_ms)},
                 {"ctime", describe_guest_time(entry.changed_ms)}};
  if (own.symlink_target) described["target"] = shown_path(*own.symlink_target);
  return described;
}

FileAttributes read_attributes(const Field& given) {
  const auto read = [&](const char* name, std::int64_t most) -> std::optional<std::uint32_t> {
    return given[name] ? std::optional(given[name].integer(0, most)) : std::nullopt;
  };
  return {read("uid", file_owner_max), read("gid", file_owner_max), read("mode", file_mode_max)};
}

FileAttributes attributes_in_query(const Call& call) {
  const Json given{{"uid", call.query_number("uid")},
                   {"gid", call.query_number("gid")},
                   {"mode", call.query_number("mode")}};
  return read_attributes(Field(given));
}

bool is_forced(const Call& call, bool by_default) {
  const Json word = call.query("force").value_or(by_default ? "true" : "false");
  return Field(word, "force").flag();
}

Task<Response> respond_with_attributes(const VolumePlace& place, int status,
                                       FileAttributes attributes) {
  const FileEntry entry = co_await place.files.set_attributes(place.scope, place.path, attributes);
  co_return json_response(status, describe_volume_entry(entry));
}

Task<Response> read_volume_file(const Call& call) {
  const VolumePlace place = co_await open_place(call);
  const std::optional<ByteRange> range = requested_range(call.request);
  co_return file_response(
      co_await place.files.read(place.scope, place.path, range.value_or(ByteRange{})),
      range.has_value(), shown_file_name(place.path),
      [](int status, const std::string& message) { return error_response(status, message); });
}

Task<Response> write_volume_file(const Call& call) {
  const FileAttributes attributes = attributes_in_query(call);
  const bool replaces = is_forced(call, true);
  const VolumePlace place = co_await open_place(call);
  std::optional<std::string> unsent = place.path;
  const auto next_path = [&]() -> Task<std::optional<std::string>> {
    co_return std::exchange(unsent, std::nullopt);
  };
  try {
    co_await place.files.upload(place.scope, {next_path, call.request.read_body}, {}, replaces);
  } catch (const Failure& failure) {
    if (!says_disk_full(failure.error())) throw;
    co_return error_response(507, failure.error().message);
  }
  co_return co_await respond_with_attributes(place, 201, attributes);
}

Task<Response> list_volume_folder(const Call& call) {
  const auto depth = std::clamp<std::uint64_t>(call.query_number("depth").value_or(1), 1,
                                               volume_listing_depth_max);
  const VolumePlace place = co_await open_place(call);
  const std::vector<FileEntry> entries =
      co_await place.files.list(place.scope, place.path, static_cast<int>(depth));
  co_return co_await blocking(call.core.runtime().pool, [&] {
    Json listed = Json::array();
    for (const FileEntry& entry : entries) listed.push_back(describe_volume_entry(entry));
    return json_response(200, listed);
  });
}

Task<Response> make_volume_folder(const Call& call) {
  const FileAttributes attributes = attributes_in_query(call);
  const bool with_parents = is_forced(call, false);
  const VolumePlace place = co_await open_place(call);
  if (!with_parents) {
    const Path folder = Path(place.path + '/').lexically_normal().parent_path();
    co_await place.files.stat(place.scope, folder.parent_path());
  }
  const bool is_new =
      (co_await place.files.make_folder(place.scope, std::nullopt, place.path, true)).has_value();
  if (!is_new && !with_parents) throw Failure(Errc::conflict, "the directory exists");
  co_return co_await respond_with_attributes(place, 201, attributes);
}

Task<Response> stat_volume_path(const Call& call) {
  const VolumePlace place = co_await open_place(call);
  co_return json_response(200, describe_volume_entry(co_await place.stat()));
}

Task<Response> update_volume_path(const Call& call) {
  const Json json = call.json_body();
  refuse_other_members(Field(json), {"uid", "gid", "mode"});
  const FileAttributes attributes = read_attributes(Field(json));
  co_return co_await respond_with_attributes(co_await open_place(call), 200, attributes);
}

Task<Response> remove_volume_path(const Call& call) {
  const VolumePlace place = co_await open_place(call);
  co_await place.stat();
  co_await place.files.remove(place.scope, std::nullopt, place.path, true);
  co_return Response{204};
}

}  // namespace

std::vector<Route> volume_routes() {
  return {
      {"POST", "/volumes", create_volume},
      {"GET", "/volumes", list_volumes, Access::reader},
      Route{"GET", "/volumes/{volume_id}", get_volume, Access::reader}.routed(Routing::by_key, ""),
      {"DELETE", "/volumes/{volume_id}", delete_volume},
      {"GET", "/volumecontent/{volume_id}/file", read_volume_file, Access::anyone},
      {"PUT",
       "/volumecontent/{volume_id}/file",
       write_volume_file,
       Access::anyone,
       {UINT64_MAX, true}},
      {"GET", "/volumecontent/{volume_id}/dir", list_volume_folder, Access::anyone},
      {"POST", "/volumecontent/{volume_id}/dir", make_volume_folder, Access::anyone},
      {"GET", "/volumecontent/{volume_id}/path", stat_volume_path, Access::anyone},
      {"PATCH", "/volumecontent/{volume_id}/path", update_volume_path, Access::anyone},
      {"DELETE", "/volumecontent/{volume_id}/path", remove_volume_path, Access::anyone}};
}

}  // namespace airlock::http::e2b
