#include <fmt/core.h>

#include "cli/client/operations.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/flags/subcommand.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"
#include "service/access/tenant_requests.hpp"

namespace airlock::cli {
namespace {

struct DiskOptions {
  std::string data_dir;
  std::optional<std::string> sandbox;
  bool lists_sandboxes = false;
  bool json = false;
};

std::string in_whole_mib(const Json& bytes) {
  return bytes.is_null() ? "-" : fmt::format("{:.0f}", bytes.get<double>() / 0x100000);
}

void print_largest_sandboxes(const Json& tenants) {
  std::vector<TableRow> rows{{"TENANT", "SANDBOX", "DELETED", "MIB"}};
  for (const Json& tenant : tenants) {
    for (const Json& sandbox : tenant.at("largest_sandboxes")) {
      rows.push_back({tenant.at("name"), sandbox.at("sandbox_id"),
                      sandbox.at("deleted").get<bool>() ? "yes" : "no",
                      in_whole_mib(sandbox.at("size_bytes"))});
    }
  }
  print_table(rows);
}

void print_tenants_disk_use(const Json& report) {
  std::vector<TableRow> rows{{"TENANT", "SANDBOXES", "SNAPSHOTS", "OUTPUT", "TEMPLATES",
                              "TOTAL MIB", "PURGEABLE", "MAX", "AVAILABLE"}};
  for (const Json& tenant : report.at("tenants")) {
    TableRow& row = rows.emplace_back(1, tenant.at("name").get<std::string>());
    for (const char* field :
         {"sandboxes_bytes", "snapshots_bytes", "output_bytes", "templates_bytes", "size_bytes",
          "purgeable_bytes", "limit_bytes", "available_bytes"}) {
      row.push_back(in_whole_mib(tenant.at(field)));
    }
  }
  print_table(rows);
  if (const Json& host = report.at("host"); !host.is_null()) {
    fmt::print("\nThe disk has {} MiB free, and {} MiB are kept in reserve.\n",
               in_whole_mib(host.at("free_bytes")), in_whole_mib(host.at("reserve_bytes")));
  }
}

int show_disk_use(const DiskOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  const Json report = client.call({"GET", "/v1/disk"});
  if (options.json) {
    print_json(report);
  } else if (options.lists_sandboxes) {
    print_largest_sandboxes(report.at("tenants"));
  } else {
    print_tenants_disk_use(report);
  }
  return 0;
}

int purge_stored_output(const DiskOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  ApiRequest request{"POST", "/v1"};
  if (options.sandbox) {
    request.path = sandbox_path(
        SandboxNames(client, SandboxNames::Among::deleted_too).resolve(*options.sandbox));
  }
  request.path += "/output:purge";
  const Json purged = client.call(request);
  if (options.json) {
    print_json(purged);
  } else {
    fmt::print("Commands whose output was removed: {}. MiB freed: {}.\n",
               purged.at("sessions").get<std::int64_t>(), in_whole_mib(purged.at("freed_bytes")));
  }
  return 0;
}

}  // namespace

void add_disk_commands(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<DiskOptions>();
  const auto add = [&](const char* name, const char* help,
                       int (*work)(const DiskOptions&)) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    add_data_dir(command, options->data_dir, "Use the server that runs on this directory");
    command.add_flag("--json", options->json, "Print JSON");
    command.callback(
        [&chosen, options, work] { chosen = [options, work] { return work(*options); }; });
    return command;
  };
  add("df", "Show how much disk each tenant uses", show_disk_use)
      .add_flag("--sandboxes", options->lists_sandboxes,
                "List each tenant's ten largest sandboxes");
  CLI::App& purge =
      add("purge", "Remove the stored output of deleted sandboxes", purge_stored_output);
  purge
      .add_option("sandbox", options->sandbox,
                  "Only this one's finished commands, even if it exists")
      ->type_name("SANDBOX");
}

}  // namespace airlock::cli
