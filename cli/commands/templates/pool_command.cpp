#include <fmt/core.h>

#include "cli/client/api_client.hpp"
#include "cli/flags/api_subcommand.hpp"
#include "cli/terminal/table.hpp"
#include "service/host/pool_requests.hpp"

namespace airlock::cli {
namespace {

constexpr const char* pools_path = "/admin/api/v1/warm-pools";
constexpr const char* pool_policies_path = "/admin/api/v1/warm-pool-policies";

struct PoolOptions {
  std::string data_dir;
  bool as_json = false;
  std::string template_name;
  int ready_min = 0;
  std::optional<int> ready_max;
  std::optional<int> vcpu;
  std::optional<int> memory_mib;
  int releases = 1;
};

using PoolWork = void (*)(ApiClient&, const PoolOptions&);

void print_pools(ApiClient& client, const PoolOptions& options) {
  const Json pools = client.call({"GET", pools_path});
  if (options.as_json) return print_json(pools);
  std::vector<TableRow> rows{{"TEMPLATE", "TENANT", "SET BY", "VCPU", "MEMORY MIB", "DISK MIB",
                              "TARGET", "READY", "WARMING", "CLAIMED", "MISSED", "ERROR"}};
  for (const Json& pool : pools) {
    if (pool.at("enabled") == false) continue;
    TableRow& row = rows.emplace_back();
    for (const char* field : {"template_name", "tenant", "managed_by", "vcpu", "memory_mib",
                              "disk_mib", "target_ready_slots", "ready_slots", "warming_slots",
                              "claimed_slots", "missed_creates", "last_error"}) {
      const Json& value = pool.at(field);
      const std::string text = value.is_string() ? value.get<std::string>() : to_text(value);
      row.push_back(value.is_null() ? "-" : text);
    }
  }
  print_table(rows);
}

/// The size that a sandbox gets if its create names none.
Json default_resources(ApiClient& client, const PoolOptions& options) {
  const std::string& name = options.template_name;
  const Json variants = client.call({"GET", "/v1/templates/" + name}).at("variants");
  for (const Json& variant : variants) {
    if (variant.at("reference") == name + ":latest") return variant.at("resources");
  }
  throw Failure(Errc::invalid_request, name + ":latest is not built; give --vcpu and --memory-mib");
}

void set_pool_policy(ApiClient& client, const PoolOptions& options) {
  if (options.ready_max.value_or(options.ready_min) < options.ready_min) {
    throw Failure(Errc::invalid_request, "--max may not be below the count");
  }
  const Json size =
      options.vcpu && options.memory_mib ? Json() : default_resources(client, options);
  const Json policy{
      {"template_name", options.template_name},
      {"vcpu", options.vcpu ? Json(options.vcpu) : size.at("vcpu")},
      {"memory_mib", options.memory_mib ? Json(options.memory_mib) : size.at("memory_mib")},
      {"min_ready_slots", options.ready_min},
      {"max_ready_slots", options.ready_max.value_or(options.ready_min)},
      {"retain_releases", options.releases}};
  client.call({"PUT", pool_policies_path, policy});
  print_pools(client, options);
}

void disable_pools(ApiClient& client, const PoolOptions& options) {
  const Json tenant = client.call({"GET", "/v1/caller"}).at("tenant");
  const auto is_meant = [&](const Json& setting) {
    return setting.at("enabled") == true && setting.at("template_name") == options.template_name &&
           (setting.at("tenant").is_null() || setting.at("tenant") == tenant) &&
           (!options.vcpu || setting.at("vcpu") == *options.vcpu) &&
           (!options.memory_mib || setting.at("memory_mib") == *options.memory_mib);
  };
  bool found = false;
  for (Json policy : client.call({"GET", pool_policies_path})) {
    if (!is_meant(policy)) continue;
    found = true;
    policy.erase("tenant");
    policy["enabled"] = false;
    client.call({"PUT", pool_policies_path, policy});
  }
  for (const Json& pool : client.call({"GET", pools_path})) {
    if (!is_meant(pool) || pool.at("managed_by") != "manual") continue;
    found = true;
    client.call({"DELETE", pools_path + ('/' + pool.at("id").get<std::string>())});
  }
  if (!found)
    throw Failure(Errc::not_found,
                  "no such pool has been set. One that `airlock pool ls` shows as set by a flag "
                  "comes from --warm, and `airlock pool set TEMPLATE 0` empties it");
  print_pools(client, options);
}

std::string plain_template_name(const std::string& text) {
  std::string name = CLI::detail::trim_copy(text);
  const auto parsed = attempt([&] { return TemplateReference::parse(name).name; });
  if (parsed.error() != nullptr || std::get<std::string>(parsed) != name) {
    throw CLI::ValidationError("must be a template's name, with no tag");
  }
  return name;
}

}  // namespace

void add_pool_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<PoolOptions>();
  CLI::App& group = *app.add_subcommand("pool", "Keep VMs of a template ready in advance");
  const auto add = [&](const char* name, const char* help, PoolWork work) -> CLI::App& {
    return add_api_subcommand(group, chosen, options, name, help, work);
  };
  const auto add_subject = [&](CLI::App& command) -> CLI::App& {
    command.add_option("template", options->template_name, "The template's name")
        ->required()
        ->transform(plain_template_name);
    command.add_option("--vcpu,--cpus", options->vcpu, "The VMs' vCPUs")->type_name("N");
    command.add_option("--memory-mib", options->memory_mib, "The VMs' memory")->type_name("MIB");
    return command;
  };

  add("ls", "List the warm pools", print_pools).alias("list");
  add_subject(
      add("rm", "End a template's pools, of every size unless one is given", disable_pools));
  CLI::App& set = add_subject(add("set", "Keep a template's latest release warm", set_pool_policy));
  set.add_option("count", options->ready_min, "How many VMs to keep ready at the least")
      ->required()
      ->check(CLI::Range(0, PoolRequests::ready_max).description(""));
  set.add_option("--max", options->ready_max, "How many to keep while there is demand for them")
      ->type_name("N");
  set.add_option("--releases", options->releases, "How many of the newest releases get a pool")
      ->check(CLI::PositiveNumber.description(""))
      ->type_name("N")
      ->capture_default_str();
}

}  // namespace airlock::cli
