#include <fmt/core.h>
#include <unistd.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "cli/client/operations.hpp"
#include "cli/client/remote_command.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/flags/client_command.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"

namespace airlock::cli {
namespace {

constexpr int stats_interval_ms = 1000;

struct StatsOptions : Selection {
  bool is_once = false;
};

struct UsageOptions : Selection {
  std::vector<std::string> groupings;
  std::optional<std::string> since;
  std::optional<std::string> until;
  bool has_all_tenants = false;
  bool as_csv = false;
};

std::string seconds_cell(const Json& milliseconds) {
  return fmt::format("{:.1f} s", milliseconds.get<double>() / 1000);
}

std::string pair_cell(const Json& usage, const char* first, const char* second) {
  return mebibytes_cell(usage.at(first)) + " / " + mebibytes_cell(usage.at(second));
}

TableRow with_transfers(TableRow row, const Json& usage) {
  row.push_back(pair_cell(usage, "disk_read_bytes", "disk_written_bytes"));
  row.push_back(pair_cell(usage, "network_received_bytes", "network_sent_bytes"));
  return row;
}

/// By sandbox.
using StatsSample = std::map<std::string, Json>;

StatsSample sample_stats(ApiClient& client, const std::vector<std::string>& ids, FilterFlags filter,
                         const StatsSample& before) {
  StatsSample sample;
  for (const std::string& id : ids) sample[id] = {{"name", nullptr}};
  if (ids.empty() && filter.states.empty()) filter.states = {"running", "paused"};
  for (const Json& sandbox : list_selected(client, filter)) {
    const std::string id = sandbox.at("id");
    if (ids.empty() || sample.contains(id)) sample[id] = {{"name", sandbox.at("name")}};
  }
  for (auto& [id, stats] : sample) {
    stats.update(client.call({"GET", sandbox_path(id) + "/usage"}));
    const auto increase = [&, earlier = before.find(id), &now = stats](const char* name) {
      return earlier == before.end()
                 ? 0
                 : now["usage"].value(name, 0.0) - earlier->second["usage"].value(name, 0.0);
    };
    stats["cpu_percent"] =
        std::round(1000 * increase("cpu_ms") / std::max(increase("vm_ms"), 1.0)) / 10;
  }
  return sample;
}

void print_stats(const StatsSample& sample, const StatsOptions& options) {
  Json all = Json::array();
  std::vector<TableRow> rows{
      {"ID", "CPU %", "MEMORY", "CPU", "DISK READ / WRITTEN", "NETWORK IN / OUT", "NAME"}};
  for (const auto& [id, stats] : sample) {
    all.push_back(stats);
    const Json& usage = stats.at("usage");
    rows.push_back(
        with_transfers({short_id(id), stats.at("cpu_percent").dump(),
                        mebibytes_cell(stats.at("memory_bytes")), seconds_cell(usage.at("cpu_ms"))},
                       usage));
    rows.back().push_back(sandbox_name(stats));
  }
  if (options.json) return print_line(all.dump(-1, ' ', true));
  if (!options.is_once && isatty(STDOUT_FILENO) != 0) print_line("\x1b[H\x1b[J");
  print_table(std::move(rows));
}

int show_stats(const StatsOptions& options) try {
  if (!options.sandboxes.empty() && !options.filter.is_empty())
    throw Failure(Errc::invalid_request, "give sandboxes or a filter, not both");
  ApiClient client(locate_server(options.data_dir), &interruption());
  SandboxNames names(client, SandboxNames::Among::deleted_too);
  std::vector<std::string> ids;
  ids.reserve(options.sandboxes.size());
  for (const std::string& reference : options.sandboxes) ids.push_back(names.resolve(reference));
  for (StatsSample sample = sample_stats(client, ids, options.filter, {});;) {
    interruption().wait(-1, 0, stats_interval_ms);
    sample = sample_stats(client, ids, options.filter, sample);
    print_stats(sample, options);
    if (options.is_once) return 0;
  }
} catch (const Stopped&) {
  return interrupted_status();
}

void print_usage_rows(const Json& report, const std::vector<std::string>& groupings) {
  std::vector<TableRow> rows{groupings};
  for (std::string& heading : rows[0]) {
    if (!heading.starts_with("label:")) boost::to_upper(heading);
  }
  rows[0].insert(rows[0].end(), {"SANDBOXES", "CPU", "VM TIME", "GIB-HOURS", "DISK READ / WRITTEN",
                                 "NETWORK IN / OUT"});
  for (const Json& sum : report.at("data")) {
    TableRow row;
    for (const std::string& grouping : groupings) {
      const Json& value = sum.at("group").at(grouping);
      row.push_back(value.is_null() ? "-" : value.get<std::string>());
    }
    const Json& usage = sum.at("usage");
    row.insert(row.end(),
               {sum.at("sandboxes").dump(), seconds_cell(usage.at("cpu_ms")),
                seconds_cell(usage.at("vm_ms")),
                fmt::format("{:.4f}", usage.at("memory_mib_seconds").get<double>() / 1024 / 3600)});
    rows.push_back(with_transfers(row, usage));
  }
  print_table(std::move(rows));
}

int show_usage(const UsageOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  SandboxNames names(client, SandboxNames::Among::deleted_too);
  std::string path = fmt::format("/v1/usage?all_tenants={}{}{}", options.has_all_tenants,
                                 filter_query(options.filter, names),
                                 list_parameter("group_by", options.groupings));
  if (options.since) path += "&since=" + url_escaped(*options.since);
  if (options.until) path += "&until=" + url_escaped(*options.until);
  if (options.as_csv) {
    fmt::print("{}", client.call_for_bytes({"GET", path + "&format=csv"}));
    return 0;
  }
  const Json report = client.call({"GET", path});
  options.json ? print_json(report.at("data")) : print_usage_rows(report, options.groupings);
  return 0;
}

}  // namespace

void add_usage_commands(CLI::App& app, Action& chosen) {
  ClientCommand<StatsOptions> stats(app, chosen, "stats", "Watch what sandboxes use of the host",
                                    show_stats);
  stats.add_sandboxes()->required(false);
  add_filter_flags(stats.app, stats.options->filter);
  stats.app.add_flag("--no-stream", stats.options->is_once, "Show them once, after a second");
  stats.add_json()->description("Print a line of JSON each second");
  stats.app.footer("With no sandbox and no --state, it shows those that run or are paused.");

  ClientCommand<UsageOptions> usage(app, chosen, "usage",
                                    "Sum what sandboxes have used, also deleted ones", show_usage);
  UsageOptions& options = *usage.options;
  add_filter_flags(usage.app, options.filter, false);
  usage
      .add("--by", "WHAT,...", options.groupings,
           "A row for each tenant, sandbox, template, label:KEY, hour, day or month")
      ->delimiter(',');
  usage.add("--since", "TIME", options.since, "From this day or whole hour on");
  usage.add("--until", "TIME", options.until, "Before this day or whole hour");
  usage.app.add_flag("--all-tenants", options.has_all_tenants,
                     "For an operator: those of every tenant");
  usage.add_json()->excludes(usage.app.add_flag("--csv", options.as_csv, "Print CSV"));
  usage.app.footer("Example: airlock usage --all-tenants --by tenant,month --csv");
}

}  // namespace airlock::cli
