#include "service/fleet/usage_requests.hpp"

#include "actors/runners/runners.hpp"
#include "replay-tools/text.hpp"
#include "service/internals.hpp"
#include "service/other_nodes.hpp"

namespace airlock {
namespace {

/// How much of a time in RFC 3339 names its period. Zero for a grouping that is none.
std::size_t period_letters(const std::string& grouping) {
  if (grouping == "month") return std::string_view("2000-01").size();
  if (grouping == "day") return std::string_view("2000-01-01").size();
  return grouping == "hour" ? std::string_view("2000-01-01T00:00").size() : 0;
}

std::optional<std::string> value_in(const Sandbox& sandbox, const std::string& grouping) {
  if (grouping == "tenant") return sandbox.tenant;
  if (grouping == "sandbox") return sandbox.id;
  if (grouping == "template") return template_name_of(sandbox);
  if (!grouping.starts_with(label_grouping)) return std::nullopt;
  auto found = labels_of(sandbox).extract(grouping.substr(label_grouping.size()));
  return found ? std::optional(std::move(found.mapped())) : std::nullopt;
}

void require_few_groups(const UsageReport& report) {
  if (report.size() <= UsageRequests::groups_max) return;
  throw Failure(Errc::invalid_request,
                "that makes more than 100,000 rows; give a shorter period, or fewer groupings");
}

/// Sums hours of usage, which must come oldest first for each sandbox. It waits for the disk.
class UsageSummer {
 public:
  UsageSummer(const Views& views, const UsageQuery& query) : views_(views), query_(query) {}

  void add(Instant hour, const std::string& id, const UsageTotals& used) {
    const auto [entry, is_new] = sandboxes_.try_emplace(id);
    Seen& seen = entry->second;
    if (is_new) seen = look_up(id);
    if (!seen.is_selected) return;
    for (std::size_t index = 0; index < seen.group.size(); ++index) {
      if (const std::size_t letters = period_letters(query_.groupings[index]))
        seen.group[index] = format_instant(hour).substr(0, letters);
    }
    UsageSum& sum = report[seen.group];
    sum.totals = sum.totals + used;
    if (std::exchange(seen.counted_in, &sum) != &sum) ++sum.sandboxes;
    require_few_groups(report);
  }

  UsageReport report;

 private:
  struct Seen {
    bool is_selected = false;
    UsageReport::key_type group;
    const UsageSum* counted_in = nullptr;
  };

  [[nodiscard]] Seen look_up(const std::string& id) const {
    const auto sandbox = views_.find<Sandbox>(id);
    Seen seen{query_.selection.has(sandbox)};
    for (const std::string& grouping : query_.groupings)
      seen.group.push_back(value_in(sandbox, grouping));
    return seen;
  }

  const Views& views_;
  const UsageQuery& query_;
  std::map<std::string, Seen> sandboxes_;
};

std::string report_as_json(const UsageQuery& query, const UsageReport& report) {
  Json rows = Json::array();
  for (const auto& [values, sum] : report) {
    Json group = Json::object();
    for (std::size_t index = 0; index < values.size(); ++index)
      group[query.groupings[index]] = values[index];
    rows.push_back(
        {{"group", group}, {"sandboxes", sum.sandboxes}, {"usage", describe_usage(sum.totals)}});
  }
  return to_text({{"data", rows}});
}

std::string report_as_csv(const UsageQuery& query, const UsageReport& report) {
  std::string text;
  for (const std::string& grouping : query.groupings) text += replay::csv_field(grouping) + ',';
  text += "sandboxes";
  for (const auto& [name, figure] : describe_usage({}).get<Json::object_t>()) text += ',' + name;
  for (const auto& [values, sum] : report) {
    text += "\r\n";
    for (const auto& value : values) text += (value ? replay::csv_field(*value) : "") + ',';
    text += std::to_string(sum.sandboxes);
    for (const Json& figure : describe_usage(sum.totals)) text += ',' + figure.dump();
  }
  return text + "\r\n";
}

}  // namespace

Task<LiveUsage> UsageRequests::of_sandbox(Caller caller, std::string id) const {
  const Services& services = context_.services;
  if ((co_await services.read<Sandbox>(id)).tenant != caller.tenant)
    throw Failure(no_such_sandbox(id));
  const SandboxRunner* runner = context_.runners.sandbox_runner(id);
  if (runner == nullptr) co_return LiveUsage{(co_await services.read<Sandbox>(id)).usage.totals()};
  const UsageTotals of_network = runner->sandbox().usage.of_network;
  const std::shared_ptr<UsageMeter> meter = runner->meter();
  const bool has_vm = co_await meter->sample();
  const UsageMeasured measured = meter->measured();
  co_return LiveUsage{measured.totals + of_network, has_vm ? measured.reading.memory_bytes : 0};
}

Task<UsageReport> UsageRequests::report_of_this_node(UsageQuery query) const {
  const Services& services = context_.services;
  const Instant until = query.until.value_or(Instant::max());
  std::map<std::string, UsageMeasured> latest;
  for (const std::string& id : context_.runners.busy_sandboxes()) {
    const SandboxRunner& runner = *context_.runners.sandbox_runner(id);
    const UsageMeasured measured = runner.meter()->measured();
    if (std::ranges::count(query.tenants, runner.sandbox().tenant) != 0 &&
        measured.since >= query.since && measured.since < until) {
      latest[id] = measured;
    }
  }
  co_return co_await blocking(services.runtime.bulk, [&] {
    UsageSummer summer(services.views, query);
    for (const std::string& tenant : query.tenants) {
      services.views.for_each_hour_of_usage(tenant, query.since, until,
                                            std::bind_front(&UsageSummer::add, &summer));
    }
    // Against the states as they are after the scan, so that nothing is counted twice.
    for (const auto& [id, measured] : latest) {
      const UsageTotals unrecorded =
          measured.totals - services.views.find<Sandbox>(id).usage.of_vms.totals;
      if (unrecorded != UsageTotals{}) summer.add(hour_of(measured.since), id, unrecorded);
    }
    return std::move(summer.report);
  });
}

Task<std::string> UsageRequests::report_as_text(UsageQuery query, bool as_csv) const {
  const Services& services = context_.services;
  UsageReport whole = co_await report_of_this_node(query);
  std::vector<UsageReport> parts;
  if (services.other_nodes != nullptr) parts = co_await services.other_nodes->usage_reports(query);
  co_return co_await blocking(services.runtime.bulk, [&] {
    for (const UsageReport& part : parts) {
      for (const auto& [group, sum] : part)
        whole[group] = {whole[group].totals + sum.totals, whole[group].sandboxes + sum.sandboxes};
    }
    require_few_groups(whole);
    if (query.groupings.empty()) whole.try_emplace({});
    return as_csv ? report_as_csv(query, whole) : report_as_json(query, whole);
  });
}

}  // namespace airlock
