// A sandbox's logs, which are the summaries of its history.

#include <deque>

#include "http/e2b/call.hpp"
#include "service/history/history_requests.hpp"

namespace airlock::http::e2b {
namespace {

constexpr std::uint64_t log_entries_max = 1000;

struct LogQuery {
  std::optional<std::uint64_t> from_ms;  ///< It counts in the direction of reading.
  bool is_backward = false;
  std::size_t least_level = 0;
  std::string search;
};

constexpr std::array<std::string_view, 4> log_levels{"debug", "info", "warn", "error"};

std::size_t level_of(const LinkedEvent& linked) {
  return linked.event.type.ends_with("failed") ? 3 : 1;
}

Task<Json> read_log_entries(const Call& call, LogQuery query) {
  const std::uint64_t limit =
      std::min(call.query_number("limit").value_or(UINT64_MAX), log_entries_max);
  std::deque<Json> entries;
  for (std::optional<std::string> after = ""; after;) {
    const Page<LinkedEvent> page = co_await call.core.history().events(
        call.caller, call.sandbox_id(), {log_entries_max, *after});
    for (const LinkedEvent& linked : page.items) {
      const auto at = static_cast<std::uint64_t>(linked.event.time.time_since_epoch().count());
      const bool is_outside =
          query.is_backward ? at > query.from_ms.value_or(at) : at < query.from_ms.value_or(at);
      if (is_outside || level_of(linked) < query.least_level ||
          linked.summary.find(query.search) == std::string::npos)
        continue;
      entries.push_back(
          {{"timestamp", linked.event.time},
           {"message", linked.summary},
           {"level", log_levels.at(level_of(linked))},
           {"fields", {{"event_type", linked.event.type}, {"link", std::to_string(linked.link)}}}});
    }
    after = page.next;
    if (entries.size() < limit) continue;
    if (!query.is_backward) break;
    entries.erase(entries.begin(), entries.end() - static_cast<std::ptrdiff_t>(limit));
  }
  entries.resize(std::min<std::size_t>(entries.size(), limit));
  if (query.is_backward) std::ranges::reverse(entries);
  co_return entries;
}

Task<Response> get_logs(const Call& call) {
  const Json entries = co_await read_log_entries(call, {call.query_number("start")});
  Json lines = Json::array();
  for (const Json& entry : entries)
    lines.push_back({{"timestamp", entry["timestamp"]}, {"line", entry["message"]}});
  co_return json_response(200, {{"logs", lines}, {"logEntries", entries}});
}

Task<Response> get_filtered_logs(const Call& call) {
  const Json direction = call.query("direction").value_or("forward");
  const Json level = call.query("level").value_or("debug");
  const std::string least = Field(level, "level").choice({"debug", "info", "warn", "error"});
  const LogQuery query{
      call.query_number("cursor"),
      Field(direction, "direction").choice({"forward", "backward"}) == "backward",
      static_cast<std::size_t>(std::ranges::find(log_levels, least) - log_levels.begin()),
      call.query("search").value_or("")};
  const Json entries = co_await read_log_entries(call, query);
  co_return json_response(200, {{"logs", entries}});
}

}  // namespace

std::vector<Route> log_routes() {
  return {{"GET", "/sandboxes/{sandbox}/logs", get_logs, Access::reader},
          {"GET", "/v2/sandboxes/{sandbox}/logs", get_filtered_logs, Access::reader}};
}

}  // namespace airlock::http::e2b
