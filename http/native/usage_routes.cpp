#include "base/time_text.hpp"
#include "http/authentication.hpp"
#include "http/field.hpp"
#include "http/native/selection.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/fleet/usage_requests.hpp"

namespace airlock::http::native {
namespace {

Task<Response> get_usage_of_sandbox(const Call& call) {
  const LiveUsage live = co_await call.core.usage().of_sandbox(call.caller, call.sandbox_id());
  co_return json_response(200, {{"sandbox_id", call.sandbox_id()},
                                {"memory_bytes", live.memory_bytes},
                                {"usage", describe_usage(live.totals)}});
}

std::optional<Instant> hour_in_query(const Call& call, const char* name) {
  const auto given = call.request.query.find(name);
  if (given == call.request.query.end()) return std::nullopt;
  const Instant time = parse_time(given->second);
  if (time == hour_of(time)) return std::max(time, Instant{});
  throw Failure(Errc::invalid_request,
                std::string(name) + " must be a whole hour in UTC, since usage is kept by the hour",
                {{"field", name}});
}

UsageQuery read_usage_query(const Call& call) {
  UsageQuery query{{call.caller.tenant},
                   read_selection(call.request),
                   hour_in_query(call, "since").value_or(Instant{}),
                   hour_in_query(call, "until"),
                   list_in_query(call.request, "group_by")};
  for (const std::string& grouping : query.groupings) {
    const Json name = grouping.starts_with(label_grouping) ? "label:KEY" : grouping;
    std::ignore =
        Field(name, "group_by")
            .choice({"tenant", "sandbox", "template", "label:KEY", "hour", "day", "month"});
  }
  const Json all = call.request.parameter("all_tenants").value_or("false");
  if (Field(all, "all_tenants").flag()) {
    require_operator(call.caller);
    query.tenants.clear();
    for (const auto& [name, tenant] : call.core.tenants().all()) query.tenants.push_back(name);
  }
  return query;
}

Task<Response> get_usage_report(const Call& call) {
  const UsageQuery query = read_usage_query(call);
  const Json format = call.request.parameter("format").value_or("json");
  const bool as_csv = Field(format, "format").choice({"json", "csv"}) == "csv";
  std::string text = co_await call.core.usage().report_as_text(query, as_csv);
  co_return Response{
      .headers = {{"Content-Type", as_csv ? "text/csv; charset=utf-8" : "application/json"}},
      .body = std::move(text)};
}

}  // namespace

std::vector<Route> usage_routes() {
  return {{"GET", "/sandboxes/{sandbox_id}/usage", get_usage_of_sandbox, Access::reader},
          {"GET", "/usage", get_usage_report, Access::reader}};
}

}  // namespace airlock::http::native
