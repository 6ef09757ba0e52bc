#include "http/native/representations.hpp"

namespace airlock::http::native {
namespace {

Task<Response> list_snapshots(const Call& call) {
  std::optional<std::string> sandbox;
  if (call.parameters.contains("sandbox_id")) sandbox = call.sandbox_id();
  co_return call.page_response(
      co_await call.core.snapshots().list(call.caller, sandbox, call.page_request()),
      describe_snapshot);
}

Task<Response> get_snapshot(const Call& call) {
  co_return json_response(
      200, describe_snapshot(co_await call.core.snapshots().get(
               call.caller, call.sandbox_id(), call.id("snapshot_id", id_prefix::snapshot))));
}

Task<Response> delete_snapshot(const Call& call) {
  co_await call.core.snapshots().remove(call.caller, call.sandbox_id(),
                                        call.id("snapshot_id", id_prefix::snapshot));
  co_return json_response(200, {{"ok", true}});
}

}  // namespace

std::vector<Route> snapshot_routes() {
  return {{"GET", "/snapshots", list_snapshots, Access::reader},
          {"GET", "/sandboxes/{sandbox_id}/snapshots", list_snapshots, Access::reader},
          {"GET", "/sandboxes/{sandbox_id}/snapshots/{snapshot_id}", get_snapshot, Access::reader},
          {"DELETE", "/sandboxes/{sandbox_id}/snapshots/{snapshot_id}", delete_snapshot}};
}

}  // namespace airlock::http::native
