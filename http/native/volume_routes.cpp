#include "http/field.hpp"
#include "http/native/call.hpp"
#include "service/volumes/volume_requests.hpp"

namespace airlock::http::native {
namespace {

Json describe_volume(const Volume& volume) {
  return {{"id", volume.id},
          {"name", volume.name},
          {"size_mib", volume.size_mib},
          {"keeper_id", keeper_of(volume.id)},
          {"created_at", volume.created_at}};
}

Task<Response> list_volumes(const Call& call) {
  Json listed = Json::array();
  for (const Volume& volume : co_await call.core.volumes().list(call.caller))
    listed.push_back(describe_volume(volume));
  co_return json_response(200, {{"data", listed}});
}

Task<Response> create_volume(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const std::string name = body["name"].text(SIZE_MAX);
  const Field size = body["size_mib"];
  const auto size_mib =
      size ? size.integer(VolumeRequests::size_mib_min, VolumeRequests::size_mib_max)
           : VolumeRequests::size_mib_default;
  const Volume made = co_await call.core.volumes().create(
      call.caller, call.idempotency({}).scoped_key, name, static_cast<int>(size_mib));
  co_return json_response(201, describe_volume(made));
}

Task<Response> get_volume(const Call& call) {
  const std::string id = call.id("volume_id", id_prefix::volume);
  const Volume volume = co_await call.core.volumes().get(call.caller, id);
  Json described = describe_volume(volume);
  described["stored_bytes"] = co_await call.core.volumes().stored_bytes(volume);
  co_return json_response(200, described);
}

Task<Response> delete_volume(const Call& call) {
  co_await call.core.volumes().remove(call.caller, call.id("volume_id", id_prefix::volume));
  co_return Response{204};
}

}  // namespace

std::vector<Route> volume_routes() {
  return {{"GET", "/volumes", list_volumes, Access::reader},
          {"POST", "/volumes", create_volume},
          {"GET", "/volumes/{volume_id}", get_volume, Access::reader},
          {"DELETE", "/volumes/{volume_id}", delete_volume}};
}

}  // namespace airlock::http::native
