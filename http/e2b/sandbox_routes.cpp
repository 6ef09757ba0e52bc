#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/time_text.hpp"
#include "events/ids.hpp"
#include "http/e2b/names.hpp"
#include "http/e2b/network_settings.hpp"
#include "http/e2b/private_network.hpp"
#include "http/e2b/sandbox_settings.hpp"
#include "http/e2b/sandbox_views.hpp"
#include "http/e2b/snapshots.hpp"
#include "http/transport/syntax.hpp"
#include "http/transport/target.hpp"
#include "service/sandboxes/guest_requests.hpp"
#include "service/sandboxes/network_requests.hpp"

namespace airlock::http::e2b {
namespace {

// Below the SDKs' request timeout, so that they show the reason.
constexpr std::chrono::seconds template_timeout{40};

/// The SDKs have no argument for the disk, so SPACE takes it from a key of the metadata.
std::optional<int> read_disk_label(const Field& metadata) {
  const Field label = metadata["resources.disk_mib"];
  if (!label) return std::nullopt;
  const std::optional<std::uint64_t> mib = parse_unsigned(boost::trim_copy(label.text(SIZE_MAX)));
  if (!mib) label.refuse("must be a whole number of MiB");
  return static_cast<int>(std::min<std::uint64_t>(*mib, INT32_MAX));
}

SandboxSpec read_new_sandbox(const Call& call, const Field& body) {
  // As on E2B, a sandbox is always `secure`, and the SDK itself starts the gateway for `mcp`.
  refuse_other_members(body,
                       {"templateID", "timeout", "metadata", "envVars", "network", "secure", "mcp",
                        "allow_internet_access", "autoPause", "autoPauseMemory", "autoResume",
                        "pausedRetentionSeconds", "cpuCount", "memoryMB", "volumeMounts"});
  const Field network = body["network"];
  refuse_other_members(network, {"allowOut", "denyOut", "allowPublicTraffic", "maskRequestHost",
                                 "exposeLocalhostPorts", "rules", "egressProxy", "dnsServers"});
  SandboxSpec spec{.metadata = read_metadata(body["metadata"], labels_limits),
                   .size = read_machine_size(body),
                   .network = read_egress(call, network, body["allow_internet_access"]),
                   .ingress = read_ingress(network)};
  read_lifecycle(body, spec);
  spec.size.disk_mib = read_disk_label(body["metadata"]);
  return spec;
}

/// The SDKs have no argument for steps, so a key of the metadata says.
StepChanges read_steps_label(const Field& metadata) {
  const Field label = metadata["airlock.steps"];
  if (!label) return {};
  const Json word = boost::to_lower_copy(boost::trim_copy(label.text(SIZE_MAX)));
  return {.follows_work = label.part(word).flag()};
}

std::optional<std::vector<VolumeMount>> read_volume_mounts(const Field& field) {
  if (!field || field.array().empty()) return std::nullopt;
  std::vector<VolumeMount> mounts;
  for (const Json& entry : field.array()) {
    const Field mount = field.part(entry);
    refuse_other_members(mount, {"name", "path"});
    mounts.push_back({mount["name"].text(SIZE_MAX), mount["path"].text(mount_path_bytes_max)});
  }
  return mounts;
}

/// Returns the snapshot to start from, or else sets the template.
Task<std::optional<std::string>> choose_origin(const Call& call, std::string name,
                                               SandboxSpec& spec) {
  const SandboxRequests& sandboxes = call.core.sandboxes();
  const TemplateName parsed = TemplateName::parse(name);
  if (const std::optional<Snapshot> snapshot = co_await find_snapshot(call, name)) {
    if (spec.size.over(snapshot->provision.size) != snapshot->provision.size) {
      throw Failure(Errc::invalid_request,
                    "a sandbox has the size of the snapshot that it is from");
    }
    co_return snapshot->id;
  }
  spec.template_reference = parsed.reference();
  co_await sandboxes.await_template(call.caller, spec, template_timeout);
  co_return std::nullopt;
}

Task<Response> create_and_connect(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  SandboxSpec spec = read_new_sandbox(call, body);
  const PrivateNetwork private_network = read_private_network(body["network"]);
  Environment env = read_environment(body["envVars"], variables_limits);
  const auto snapshot = co_await choose_origin(
      call, body["templateID"] ? body["templateID"].text(SIZE_MAX) : "seed", spec);
  if (snapshot) env.merge(co_await call.core.snapshots().kept_environment(*snapshot));

  const SandboxRequests& sandboxes = call.core.sandboxes();
  const Accepted accepted =
      co_await sandboxes.create(call.caller, call.idempotency(), std::move(spec), std::move(env),
                                {.snapshot = snapshot,
                                 .deletes_on_failure = true,
                                 .private_network = private_network,
                                 .steps = read_steps_label(body["metadata"]),
                                 .volumes = read_volume_mounts(body["volumeMounts"])});
  co_await sandboxes.outcome(call.caller, accepted);
  // Describe the sandbox even if a short timeout has ended it already.
  co_return json_response(
      201, describe_connection(call, co_await call.core.guests().find(accepted.sandbox)));
}

Task<Response> get_details(const Call& call) {
  const Sandbox sandbox = co_await visible_sandbox(call);
  const NetworkPolicy policy = co_await call.core.network().policy(call.caller, sandbox.id);
  Json details = describe_details(call, sandbox, policy);
  details["network"].update(describe_private_network(
      co_await call.core.network().private_network(sandbox), call.caller.role >= Role::member));
  co_return json_response(200, details);
}

Task<SandboxFilter> read_filter(const Call& call, const char* states_by_default) {
  const std::vector<std::string> states =
      split_list(call.query("state").value_or(states_by_default), ',');
  const bool running = std::ranges::count(states, "running") > 0;
  const bool paused = std::ranges::count(states, "paused") > 0;
  if (std::ranges::any_of(states,
                          [](const auto& one) { return one != "running" && one != "paused"; })) {
    throw Failure(Errc::invalid_request, "state must be running, paused or both");
  }
  const std::string order = call.query("order").value_or("desc");
  if (order != "asc" && order != "desc")
    throw Failure(Errc::invalid_request, "order must be asc or desc");

  const auto metadata = read_metadata_filter(call.query("metadata").value_or(""));
  const auto after = call.query("startedAfter");
  const Instant earliest = after ? parse_time(*after) : Instant::min();
  std::optional<std::string> origin = call.query("template");
  if (origin) {
    const std::optional<Snapshot> snapshot = co_await find_snapshot(call, *origin);
    origin = snapshot ? hex_digits_of(snapshot->id) : TemplateName::parse(*origin).name;
  }
  co_return SandboxFilter{order == "asc",
                          [=](const Sandbox& sandbox) {
                            return is_visible(sandbox) &&
                                   (is_running(sandbox) ? running : paused) &&
                                   sandbox.created_at >= earliest &&
                                   (!origin || template_id_of(sandbox) == origin);
                          },
                          false,
                          {metadata}};
}

Task<Response> list_filtered(const Call& call, const char* states_by_default) {
  SandboxFilter filter = co_await read_filter(call, states_by_default);
  const char* list = filter.oldest_first ? "sandboxes, oldest first" : "sandboxes";
  const Page<Sandbox> page =
      co_await call.core.sandboxes().list(call.caller, call.page_request(list), std::move(filter));
  Json items = Json::array();
  for (const Sandbox& sandbox : page.items) items.push_back(describe_listed(sandbox));
  co_return call.page_response(list, items, page.next, page.missing_nodes);
}

Task<Response> replace_egress(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(
      body, {"allowOut", "denyOut", "allow_internet_access", "rules", "egressProxy", "dnsServers"});
  const NetworkPolicy policy = read_egress(call, body, body["allow_internet_access"]);
  co_await call.core.sandboxes().update(call.caller, std::nullopt, call.sandbox_id(),
                                        {.network = policy}, read_private_network(body));
  co_return Response{204};
}

Json describe_metric(const UsageSample& before, const UsageSample& sample, int cpus) {
  const protocol::Usage& usage = sample.usage;
  const double busy = static_cast<double>(usage.cpu_microseconds) -
                      static_cast<double>(before.usage.cpu_microseconds);
  const double passed =
      1000.0 * cpus * static_cast<double>(std::max(sample.at - before.at, Duration(1)).count());
  return {{"timestamp", sample.at},
          {"timestampUnix", sample.at.time_since_epoch().count() / 1000},
          {"cpuCount", cpus},
          {"cpuUsedPct", std::clamp(100 * busy / passed, 0.0, 100.0)},
          {"memUsed", usage.memory_bytes},
          {"memTotal", usage.memory_total_bytes},
          {"memCache", usage.cache_bytes},
          {"diskUsed", usage.disk_bytes},
          {"diskTotal", usage.disk_total_bytes}};
}

Task<Response> get_metrics(const Call& call) {
  const std::uint64_t start = call.query_number("start").value_or(0);
  const std::uint64_t end = call.query_number("end").value_or(UINT64_MAX);
  const Sandbox sandbox = co_await visible_sandbox(call);
  const auto samples = co_await call.core.guests().usage_history(call.caller, sandbox.id);
  Json metrics = Json::array();
  for (std::size_t index = 1; index < samples.size(); ++index) {
    Json metric = describe_metric(samples[index - 1], samples[index], sandbox.provision->size.vcpu);
    const std::uint64_t second = metric["timestampUnix"];
    if (second >= start && second <= end) metrics.push_back(std::move(metric));
  }
  co_return json_response(200, metrics);
}

}  // namespace

std::vector<Route> sandbox_routes() {
  return {Route{"POST", "/sandboxes", create_and_connect}.routed(Routing::create),
          Route{"POST", "/v2/sandboxes", create_and_connect}.routed(Routing::create),
          {"GET", "/sandboxes", [](const Call& call) { return list_filtered(call, "running"); },
           Access::reader},
          {"GET", "/v2/sandboxes",
           [](const Call& call) { return list_filtered(call, "running,paused"); }, Access::reader},
          {"GET", "/sandboxes/{sandbox}", get_details, Access::reader},
          {"GET", "/sandboxes/{sandbox}/metrics", get_metrics, Access::reader},
          {"PUT", "/sandboxes/{sandbox}/network", replace_egress}};
}

}  // namespace airlock::http::e2b
