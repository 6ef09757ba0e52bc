// How much of a sandbox would survive the loss of its host.

#include "cluster/node.hpp"
#include "http/native/call.hpp"
#include "http/native/step_fields.hpp"
#include "service/sandboxes/step_requests.hpp"

namespace airlock::http::native {
namespace {

Task<std::string> uploaded_sandbox(const Call& call) {
  const Sandbox sandbox = co_await call.core.sandboxes().get(call.caller, call.sandbox_id());
  if (call.site.node != nullptr) co_return sandbox.id;
  throw Failure(Errc::failed_precondition,
                "this server uploads nothing; `airlock serve --object-store` starts one that does");
}

Task<Response> get_uploads(const Call& call) {
  const std::string id = co_await uploaded_sandbox(call);
  Json described;
  to_json(described, co_await call.site.node->upload_status(id));
  described["sandbox_id"] = id;
  co_return json_response(200, described);
}

Task<Response> upload_sandbox(const Call& call) {
  const Json json = call.optional_json_body();
  const Field step = Field(json)["step"];
  const std::optional<std::uint64_t> number =
      step ? std::optional(read_step_number(step)) : std::nullopt;
  const std::string id = co_await uploaded_sandbox(call);
  if (number) co_await call.core.steps().get(call.caller, id, *number);
  co_await call.site.node->upload(id, number.has_value());
  // It may have been thinned meanwhile.
  if (number) co_await call.core.steps().get(call.caller, id, *number);
  co_return co_await get_uploads(call);
}

}  // namespace

std::vector<Route> upload_routes() {
  return {{"GET", "/sandboxes/{sandbox_id}/uploads", get_uploads, Access::reader},
          {"POST", "/sandboxes/{sandbox_id}:upload", upload_sandbox}};
}

}  // namespace airlock::http::native
