#include <fmt/core.h>

#include "http/authentication.hpp"
#include "http/native/build_request.hpp"
#include "http/native/call.hpp"
#include "http/native/idle_policy.hpp"
#include "http/native/network_policy.hpp"
#include "http/transport/syntax.hpp"
#include "images/build/build_plan.hpp"
#include "service/host/pool_requests.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t word_bytes_max = 256;
constexpr std::uint64_t builds_listed_default = 20;
constexpr std::uint64_t builds_listed_max = 50;

const std::string& name_in(const Call& call) { return call.parameters.at("name"); }

TemplateKey key_in(const Call& call) { return {call.caller.tenant, name_in(call)}; }

const TemplateRecord& record_in(const Call& call) {
  return call.core.templates().record(key_in(call));
}

std::uint64_t number_in_query(const Call& call, const char* name, std::uint64_t fallback,
                              std::uint64_t least, std::uint64_t most) {
  const auto found = call.request.query.find(name);
  if (found == call.request.query.end()) return fallback;
  const std::optional<std::uint64_t> number = parse_unsigned(found->second);
  if (number && *number >= least && *number <= most) return *number;
  throw Failure(Errc::invalid_request, fmt::format("{} must be from {} to {}", name, least, most),
                {{"field", name}});
}

Json describe_record(const TemplateRecord& record) {
  Json latest;
  for (const ReleaseRecord& release : record.releases) {
    if (std::ranges::count(record.tags_of(release), "latest") != 0) latest = release.digest;
  }
  return {{"name", record.name},
          {"description", record.description},
          {"desired_state", "active"},
          {"content_hash", latest},
          {"network_policy", record.network ? describe_network_policy(*record.network) : Json()},
          {"default_steps", record.takes_steps},
          {"default_auto_lifecycle",
           record.idle_policy ? describe_idle_policy(*record.idle_policy) : Json()},
          {"shared", record.is_shared},
          {"created_at", record.created_at}};
}

Json describe_build(const std::string& name, const BuildRecord& build) {
  return {{"job_id", build.id},   {"template_name", name},
          {"state", build.state}, {"content_hash", build.digest},
          {"error", build.error}, {"created_at", build.created_at}};
}

Json describe_release(const Call& call, const TemplateRecord& owner, const ReleaseRecord& release) {
  return {{"id", release.id},
          {"template_name", owner.name},
          {"runtime", nullptr},
          {"content_hash", release.digest},
          {"tags", owner.tags_of(release)},
          {"warm_pools", call.core.pools().users_of(release.id)},
          {"created_at", release.created_at}};
}

TemplateChanges read_changes(const Caller& caller, const Field& body) {
  TemplateChanges changes;
  if (body.json().contains("default_auto_lifecycle")) changes.idle_policy.emplace();
  if (const Field policy = body["default_auto_lifecycle"])
    changes.idle_policy.emplace(read_idle_policy(policy));
  if (body["shared"]) {
    require_operator(caller);
    changes.is_shared = body["shared"].boolean();
  }
  if (body["description"]) changes.description = body["description"].text(description_bytes_max);
  if (body["network_policy"]) changes.network = read_network_policy(body["network_policy"]);
  // Null leaves it to the tenant again.
  if (body.json().contains("default_steps")) changes.takes_steps.emplace();
  if (body["default_steps"]) changes.takes_steps.emplace(body["default_steps"].boolean());
  return changes;
}

Task<Response> create_template(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const TemplateKey key{call.caller.tenant, body["name"].text(SIZE_MAX)};
  co_await call.core.templates().create(call.caller.cause, key, read_changes(call.caller, body));
  co_return json_response(201, describe_record(call.core.templates().record(key)));
}

Task<Response> list_records(const Call& call) {
  Json all = Json::array();
  for (const TemplateRecord* record : call.core.templates().records(call.caller)) {
    all.push_back(describe_record(*record));
  }
  co_return json_response(200, all);
}

Task<Response> get_record(const Call& call) {
  co_return json_response(200, describe_record(record_in(call)));
}

Task<Response> update_template(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  co_await call.core.templates().update(call.caller.cause, key_in(call),
                                        read_changes(call.caller, body));
  co_return co_await get_record(call);
}

Task<Response> delete_template(const Call& call) {
  Json deleted = describe_record(record_in(call));
  deleted["desired_state"] = "deleted";
  co_await call.core.templates().remove(call.caller.cause, key_in(call));
  co_return json_response(202, {{"operation_id", nullptr}, {"template", deleted}});
}

Task<Response> get_snapshot_policy(const Call& call) {
  const SnapshotPolicy& policy = record_in(call).snapshot_policy;
  co_return json_response(200, {{"ensure_base_snapshot", policy.ensured},
                                {"snapshot_vcpu", policy.size.vcpu},
                                {"snapshot_memory_mib", policy.size.memory_mib}});
}

Task<Response> update_snapshot_policy(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const auto quantity = [&](const char* name) -> std::optional<int> {
    if (!body[name]) return std::nullopt;
    return static_cast<int>(body[name].integer(1, INT32_MAX));
  };
  const SnapshotPolicy policy{body["ensure_base_snapshot"].boolean(),
                              {quantity("snapshot_vcpu"), quantity("snapshot_memory_mib")}};
  co_await call.core.templates().update(call.caller.cause, key_in(call),
                                        {.snapshot_policy = policy});
  co_return co_await get_snapshot_policy(call);
}

Task<Response> upload_blob(const Call& call) {
  co_return json_response(
      201,
      {{"sha256", co_await call.core.templates().upload(call.caller, call.request.read_body)}});
}

Task<Response> start_build(const Call& call) {
  const Json json = call.json_body();
  const StartedBuild build = co_await call.core.templates().builds().start(
      call.caller, name_in(call), read_build_request(Field(json)));
  co_return json_response(
      202, {{"job_id", build.id}, {"template_name", name_in(call)}, {"shared", build.shared}});
}

Task<Response> clear_build_cache(const Call& call) {
  co_await call.core.templates().builds().clear_cache(call.caller.tenant);
  co_return Response{204};
}

Task<Response> list_builds(const Call& call) {
  const std::uint64_t limit =
      number_in_query(call, "limit", builds_listed_default, 1, builds_listed_max);
  const std::vector<BuildRecord>& builds = record_in(call).builds;
  Json newest = Json::array();
  for (auto build = builds.rbegin(); build != builds.rend() && newest.size() < limit; ++build) {
    newest.push_back(describe_build(name_in(call), *build));
  }
  co_return json_response(200, newest);
}

Task<Response> get_build(const Call& call) {
  const BuildRecord build = co_await call.core.templates().builds().get(
      key_in(call), call.parameters.at("job_id"), call.timeout());
  co_return call.with_timeout_applied(json_response(200, describe_build(name_in(call), build)));
}

Task<Response> cancel_build(const Call& call) {
  const BuildRecord build = co_await call.core.templates().builds().cancel(
      call.caller.cause, key_in(call), call.parameters.at("job_id"));
  co_return json_response(200, describe_build(name_in(call), build));
}

Task<void> send_log(BuildQueue& builds, std::string build, std::uint64_t offset, BodyWriter write) {
  for (;;) {
    std::string part = co_await builds.read_log(build, offset);
    if (part.empty()) co_return;
    offset += part.size();
    co_await write(std::move(part));
  }
}

Task<Response> follow_log(const Call& call) {
  BuildQueue* builds = &call.core.templates().builds();
  const std::uint64_t offset = number_in_query(call, "offset", 0, 0, INT64_MAX);
  const BuildRecord build = co_await builds->get(key_in(call), call.parameters.at("job_id"));
  co_return Response{
      .headers = {{"Content-Type", "text/plain; charset=utf-8"}, {"Cache-Control", "no-cache"}},
      .stream = [=](BodyWriter write) {
        return send_log(*builds, build.id, offset, std::move(write));
      }};
}

Task<Response> list_releases(const Call& call) {
  Json all = Json::array();
  for (const TemplateRecord* record : call.core.templates().records(call.caller)) {
    for (const ReleaseRecord& release : record->releases) {
      all.push_back(describe_release(call, *record, release));
    }
  }
  co_return json_response(200, all);
}

Task<Response> delete_release(const Call& call) {
  co_await call.core.templates().remove_release(call.caller, call.parameters.at("release_id"));
  co_return Response{204};
}

Task<Response> move_tag(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  std::optional<std::string> expected;
  if (const Field field = body["expected_current_release_id"])
    expected = field.text(word_bytes_max);
  const std::string& id = call.parameters.at("release_id");
  const TemplateRecord& owner =
      call.core.templates().record(co_await call.core.templates().move_tag(
          call.caller, id, body["tag"].text(word_bytes_max), expected));
  co_return json_response(
      200,
      describe_release(call, owner, *std::ranges::find(owner.releases, id, &ReleaseRecord::id)));
}

Task<Response> delete_tag(const Call& call) {
  co_await call.core.templates().remove_tags(call.caller.cause, key_in(call),
                                             {call.parameters.at("tag")});
  co_return Response{204};
}

}  // namespace

std::vector<Route> operator_routes() {
  return {
      Route{"POST", "/admin/api/v1/blobs", upload_blob, Access::member, {layer_bytes_max, true}}
          .routed(Routing::build),
      Route{"DELETE", "/admin/api/v1/build-cache", clear_build_cache}.routed(Routing::build),
      {"POST", "/admin/api/v1/templates", create_template},
      {"GET", "/admin/api/v1/templates", list_records, Access::reader},
      {"GET", "/admin/api/v1/templates/{name}", get_record, Access::reader},
      {"PATCH", "/admin/api/v1/templates/{name}", update_template},
      {"DELETE", "/admin/api/v1/templates/{name}", delete_template},
      {"GET", "/admin/api/v1/templates/{name}/base-snapshot-policy", get_snapshot_policy,
       Access::reader},
      {"PATCH", "/admin/api/v1/templates/{name}/base-snapshot-policy", update_snapshot_policy},
      Route{"POST", "/admin/api/v1/templates/{name}/builds", start_build}.routed(Routing::build),
      {"GET", "/admin/api/v1/templates/{name}/builds", list_builds, Access::reader},
      Route{"GET", "/admin/api/v1/templates/{name}/builds/{job_id}", get_build, Access::reader}
          .routed(Routing::build, "job_id"),
      Route{"POST", "/admin/api/v1/templates/{name}/builds/{job_id}:cancel", cancel_build}.routed(
          Routing::build, "job_id"),
      Route{"GET", "/admin/api/v1/templates/{name}/builds/{job_id}/log", follow_log, Access::reader}
          .routed(Routing::build, "job_id"),
      {"DELETE", "/admin/api/v1/templates/{name}/tags/{tag}", delete_tag},
      {"GET", "/admin/api/v1/template-releases", list_releases, Access::reader},
      {"DELETE", "/admin/api/v1/template-releases/{release_id}", delete_release},
      {"PUT", "/admin/api/v1/template-releases/{release_id}/tag", move_tag}};
}

}  // namespace airlock::http::native
