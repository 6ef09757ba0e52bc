#include "http/authentication.hpp"
#include "http/native/errors.hpp"
#include "http/native/idle_policy.hpp"
#include "http/native/network_policy.hpp"
#include "http/native/representations.hpp"
#include "http/native/selection.hpp"
#include "http/native/step_fields.hpp"
#include "service/sandboxes/guest_requests.hpp"
#include "service/sandboxes/network_requests.hpp"

namespace airlock::http::native {
namespace {

// Takes any integer: the core checks the ranges.
std::optional<int> read_quantity(const Field& field) {
  if (!field) return std::nullopt;
  return static_cast<int>(field.integer(INT32_MIN, INT32_MAX));
}

RequestedSize read_size(const Field& resources) {
  return {read_quantity(resources["vcpu"]), read_quantity(resources["memory_mib"]),
          read_quantity(resources["disk_mib"])};
}

std::optional<std::string> read_source_snapshot(const Field& body) {
  if (!body["snapshot"]) return std::nullopt;
  for (const char* name : {"template", "resources"}) {
    if (body[name]) body[name].refuse("comes from the snapshot, so leave it out");
  }
  std::string id = body["snapshot"].text(SIZE_MAX);
  if (!is_id(id, id_prefix::snapshot)) body["snapshot"].refuse("must be snap_ and a UUID");
  return id;
}

SandboxSpec read_sandbox_spec(const Field& body) {
  if (body["runtime"]) {
    std::ignore =
        body["runtime"].choice({"firecracker", "fc", "cloud-hypervisor", "ch", "gvisor", "gv"});
  }
  SandboxSpec spec{.template_reference = body["snapshot"] ? "" : body["template"].text(SIZE_MAX),
                   .metadata = read_metadata(body["metadata"]),
                   .size = read_size(body["resources"]),
                   .policy = read_initial_policy(body).value_or(IdlePolicy::standard())};
  if (body["network_policy"]) spec.network = read_network_policy(body["network_policy"]);
  spec.secrets = read_attached_secrets(body["secrets"]);
  if (body["name"]) spec.name = body["name"].text(sandbox_name_bytes_max);
  spec.lifetime.hard_ms = read_lifetime(body["lifetime"]);
  spec.wakes_after_loss = body["wake_after_loss"] && body["wake_after_loss"].boolean();
  return spec;
}

std::optional<std::vector<VolumeMount>> read_mounts(const Field& volumes) {
  if (!volumes) return std::nullopt;
  std::vector<VolumeMount> mounts;
  for (const Json& entry : volumes.array()) {
    const Field mount = volumes.part(entry);
    mounts.push_back({mount["volume"].text(SIZE_MAX), mount["path"].text(mount_path_bytes_max),
                      mount["read_only"] && mount["read_only"].boolean()});
  }
  return mounts;
}

void read_kept_settings(const Field& body, CreateOptions& options) {
  const Field keep = body["keep"];
  if (!keep) return;
  if (!options.snapshot) keep.refuse("needs snapshot");
  for (const Json& name : keep.array()) {
    const bool is_metadata = keep.part(name).choice({"metadata", "network_policy"}) == "metadata";
    (is_metadata ? options.keeps_metadata : options.keeps_network) = true;
  }
  if (options.keeps_network && body["network_policy"])
    body["network_policy"].refuse("cannot be both given and kept");
}

/// Drops the fields that 0.1.0 lacked where they are not set, so that a request which is repeated
/// across the upgrade still counts as the same.
void drop_unset_network_fields(Json& settings) {
  const auto drop = [](Json& object, std::initializer_list<const char*> names) {
    for (const char* name : names) {
      const auto found = object.find(name);
      if (found != object.end() && (found->empty() || *found == false)) object.erase(found);
    }
  };
  drop(settings, {"egress_profiles", "builds_for", "volumes", "keeps_volume", "wakes_after_loss"});
  if (settings.contains("template_reference") || settings["secrets"].is_null())
    drop(settings, {"secrets"});
  Json& policy = settings["network"];
  if (policy.is_null()) return;
  drop(policy, {"intercepts_all", "interception_exemptions", "dns_servers", "bandwidth_mbit",
                "credential_rules", "private_part"});
  for (const char* list : {"allow", "deny"}) {
    for (Json& destination : policy[list]) drop(destination, {"ports"});
  }
}

Task<Response> create_sandbox(const Call& call) {
  if (const std::optional<Error> refusal = call.core.sandboxes().overload(call.caller)) {
    co_return error_response(*refusal, Plane::management, call.caller.cause.request_id);
  }
  const Json json = call.json_body();
  const Field body(json);
  const std::optional<std::string> snapshot = read_source_snapshot(body);
  SandboxSpec spec = read_sandbox_spec(body);
  if (is_federated(call.request)) {
    spec.egress_profiles = call.core.network().choose_profiles(
        call.request.header("x-space-egress-profiles").value_or(""));
  }
  const Environment env = read_environment(body["env"]);
  const bool disk_only = body["disk_only"] && body["disk_only"].boolean();
  if (disk_only && !snapshot) body["disk_only"].refuse("needs snapshot");
  Json meaning{spec, env, snapshot};
  meaning[0]["policy"] = meaning_of(spec.policy);
  drop_unset_network_fields(meaning[0]);
  if (disk_only) meaning.push_back("disk_only");
  const StepChanges steps = read_step_changes(body);
  meaning[0].erase("steps");
  if (!spec.lifetime.hard_ms) meaning[0]["lifetime"].erase("hard_ms");
  meaning[0].erase("is_recorded");
  spec.is_recorded = !body["record"] || body["record"].boolean();
  if (!spec.is_recorded) meaning.push_back("no_record");
  if (steps != StepChanges{}) meaning.push_back(steps);
  CreateOptions options{.snapshot = snapshot, .disk_only = disk_only, .steps = steps};
  read_kept_settings(body, options);
  options.volumes = read_mounts(body["volumes"]);
  if (options.volumes) meaning.push_back({{"volumes", *options.volumes}});
  if (body["keep"]) meaning.push_back({options.keeps_metadata, options.keeps_network});
  // Only now, so that a repeat still counts as the same if the template has changed.
  if (!snapshot && !read_initial_policy(body)) {
    spec.policy =
        call.core.sandboxes().idle_policy_of_template(call.caller, spec.template_reference);
  }
  co_return co_await accepted_response(
      call, co_await call.core.sandboxes().create(call.caller, call.idempotency(meaning), spec, env,
                                                  options));
}

Task<Response> update_sandbox(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  SandboxUpdated changes{.size = read_size(body["resources"])};
  if (body["metadata"]) changes.metadata.emplace(read_metadata(body["metadata"]));
  if (const Field change = body["network_policy"]) {
    changes.inherits_network = change["mode"].choice({"set", "inherit_template_default"}) != "set";
    if (!changes.inherits_network) {
      changes.network = read_network_policy(change["policy"]);
    } else if (change["policy"]) {
      change["policy"].refuse("needs the mode set");
    }
  }
  if (body["auto_lifecycle"])
    changes.policy = read_policy_change(body["auto_lifecycle"]).value_or(IdlePolicy::standard());
  if (body["secrets"]) changes.secrets = read_attached_secrets(body["secrets"]);
  Json meaning = changes;
  drop_unset_network_fields(meaning);
  if (changes.policy) meaning["policy"] = meaning_of(*changes.policy);
  const StepChanges steps = read_step_changes(body);
  if (steps != StepChanges{}) meaning["steps"] = steps;
  if (changes.policy && !read_policy_change(body["auto_lifecycle"])) {
    const Sandbox sandbox = co_await call.core.guests().find(call.sandbox_id());
    if (sandbox.exists())
      changes.policy = call.core.sandboxes().idle_policy_of_template(
          call.caller, sandbox.spec.template_reference);
  }
  co_return co_await accepted_response(
      call, co_await call.core.sandboxes().update(call.caller, call.idempotency(meaning),
                                                  call.sandbox_id(), changes, {}, steps));
}

SandboxFilter read_sandbox_filter(const Request& request) {
  const Json asked = request.parameter("include_deleted").value_or("false");
  SandboxFilter filter{.includes_deleted = Field(asked, "include_deleted").flag()};
  filter.selection = read_selection(request);
  if (std::ranges::count(filter.selection.states, SandboxPhase::deleted) != 0)
    filter.includes_deleted = true;
  return filter;
}

Task<Response> list_sandboxes(const Call& call) {
  const SandboxFilter filter = read_sandbox_filter(call.request);
  const Page<Sandbox> page =
      co_await call.core.sandboxes().list(call.caller, call.page_request(), filter);
  const std::string here = call.core.node_name();
  co_return call.page_response(page, [&](const Sandbox& sandbox) {
    return describe_sandbox(sandbox).add(
        "node", page.nodes.empty() ? here : page.nodes[&sandbox - page.items.data()]);
  });
}

Task<Response> get_sandbox(const Call& call) {
  const Sandbox sandbox = co_await call.core.sandboxes().get(call.caller, call.sandbox_id());
  co_return json_response(200, describe_sandbox(sandbox).add("node", call.core.node_name()));
}

Task<Response> delete_sandbox(const Call& call) {
  co_return co_await accepted_response(
      call,
      co_await call.core.sandboxes().request(call.caller, call.idempotency({}), call.sandbox_id(),
                                             {OperationKind::delete_sandbox}));
}

}  // namespace

std::vector<Route> sandbox_routes() {
  return {Route{"POST", "/sandboxes", create_sandbox}.routed(Routing::create),
          {"GET", "/sandboxes", list_sandboxes, Access::reader},
          {"GET", "/sandboxes/{sandbox_id}", get_sandbox, Access::reader},
          {"PATCH", "/sandboxes/{sandbox_id}", update_sandbox},
          {"DELETE", "/sandboxes/{sandbox_id}", delete_sandbox}};
}

}  // namespace airlock::http::native
