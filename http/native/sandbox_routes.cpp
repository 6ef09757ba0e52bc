#include "http/native/field.hpp"
#include "http/native/representations.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t sandbox_name_bytes_max = 256;

// The core knows the ranges.
std::optional<int> read_quantity(const Field& field) {
  if (!field) return std::nullopt;
  return static_cast<int>(field.integer(INT32_MIN, INT32_MAX));
}

SandboxSpec read_sandbox_spec(const Field& body) {
  for (const char* name : {"network_policy", "auto_lifecycle", "idle_timeout", "idle_action"}) {
    if (body[name]) body[name].refuse("is not supported by this server");
  }
  if (body["runtime"]) {
    std::ignore =
        body["runtime"].choice({"firecracker", "fc", "cloud-hypervisor", "ch", "gvisor", "gv"});
  }
  const Field resources = body["resources"];
  SandboxSpec spec{
      .template_reference = body["template"].text(SIZE_MAX),
      .metadata = read_metadata(body["metadata"]),
      .size = {read_quantity(resources["vcpu"]), read_quantity(resources["memory_mib"]),
               read_quantity(resources["disk_mib"])}};
  if (body["name"]) spec.name = body["name"].text(sandbox_name_bytes_max);
  return spec;
}

Task<Response> create_sandbox(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const SandboxSpec spec = read_sandbox_spec(body);
  const Environment env = read_environment(body["env"]);
  co_return co_await accepted_response(
      call,
      co_await call.core.sandboxes().create(call.caller, call.idempotency({spec, env}), spec, env));
}

Task<Response> list_sandboxes(const Call& call) {
  co_return call.page_response(
      co_await call.core.sandboxes().list(call.caller, call.page_request()), describe_sandbox);
}

Task<Response> get_sandbox(const Call& call) {
  co_return json_response(
      200, describe_sandbox(co_await call.core.sandboxes().get(call.caller, call.sandbox_id())));
}

Task<Response> delete_sandbox(const Call& call) {
  co_return co_await accepted_response(call, co_await call.core.sandboxes().request(
                                                 call.caller, call.idempotency({}),
                                                 call.sandbox_id(), OperationKind::delete_sandbox));
}

}  // namespace

std::vector<Route> sandbox_routes() {
  return {{"POST", "/sandboxes", create_sandbox},
          {"GET", "/sandboxes", list_sandboxes},
          {"GET", "/sandboxes/{sandbox_id}", get_sandbox},
          {"DELETE", "/sandboxes/{sandbox_id}", delete_sandbox}};
}

}  // namespace airlock::http::native
