#include "replay-tools/log_query.hpp"

#include <fmt/format.h>

#include "base/crypto.hpp"
#include "base/suggestion.hpp"
#include "events/ids.hpp"
#include "replay-tools/summary.hpp"
#include "replay-tools/text.hpp"

namespace airlock::replay {
namespace {

bool is_of_type(std::string_view type, std::string_view wanted) {
  if (wanted.ends_with(".*")) wanted.remove_suffix(2);
  return type == wanted || type.substr(0, type.find('.')) == wanted;
}

void require_known_type(const std::string& wanted) {
  const std::vector<std::string_view> types = event_types();
  if (std::ranges::any_of(types, [&](auto type) { return is_of_type(type, wanted); })) return;
  std::vector<std::string> names(types.begin(), types.end());
  for (const std::string_view type : types) names.emplace_back(type.substr(0, type.find('.')));
  if (const std::optional<std::string> close = closest_name(wanted, names)) {
    throw Failure(Errc::invalid_request,
                  fmt::format("no event has the type '{}'; did you mean '{}'?", wanted, *close));
  }
  throw Failure(Errc::invalid_request, fmt::format("no event has the type '{}'; there are {}",
                                                   wanted, fmt::join(types, ", ")));
}

bool concerns_operation(const Event& event, const std::string& operation) {
  const auto names_it = [&](const char* field) {
    const auto found = event.data.find(field);
    return found != event.data.end() && *found == operation;
  };
  return event.stream == operation || names_it("operation") || names_it("made");
}

}  // namespace

void Period::require_order() const {
  if (!since || !until || *since <= *until) return;
  throw Failure(Errc::invalid_request, "the period ends before it begins; swap since and until");
}

LogQuery::LogQuery(const Archive& archive, LogFilter filter)
    : archive_(archive), filter_(std::move(filter)) {
  filter_.period.require_order();
  for (const std::string& type : filter_.types) require_known_type(type);
  if (!filter_.operation) return;
  const std::string& id = *filter_.operation;
  const Events first =
      is_id(id, id_prefix::operation) ? archive.log.read_stream(id, 0, 1) : Events{};
  if (first.empty()) throw Failure(Errc::not_found, "the log has no operation '" + id + "'");
  if (!filter_.sandbox) filter_.sandbox = first[0].sandbox;
}

bool LogQuery::passes(const Event& event) const {
  const auto has_type = [&](const std::string& wanted) { return is_of_type(event.type, wanted); };
  return filter_.period.contains(event.time) &&
         (!filter_.operation || concerns_operation(event, *filter_.operation)) &&
         (!filter_.request_id || event.cause.request_id == *filter_.request_id) &&
         (filter_.types.empty() || std::ranges::any_of(filter_.types, has_type));
}

void LogQuery::read_on(const Visitor& visit) {
  const std::vector<std::string> going = archive_.log.chains_being_removed();
  const auto offer = [&](std::uint64_t place, const Record& record) {
    const Event event = record.event();
    if (passes(event) && std::ranges::count(going, event.sandbox) == 0) visit(record, event);
    last_read_ = place;
    return true;
  };
  if (filter_.sandbox) return archive_.walk_chain(*filter_.sandbox, last_read_, offer);
  archive_.log.scan(last_read_,
                    [&](const Record& record) { return offer(record.position, record); });
}

std::string readable_line(const Record& record, const Event& event) {
  return fmt::format("{:>7}  {}  {}  {:<25}  {:<13}  {}\n", record.position,
                     format_instant(event.time), printable(event.sandbox), printable(event.type),
                     printable(event.cause.principal), summarize(event));
}

std::string json_line(const Record& record, const Event& event, Json more) {
  more.update(Json::parse(record.bytes));
  more["data"] = event.data;
  more["position"] = record.position;
  more["hash"] = to_hex(record.hash);
  more["summary"] = summarize(event);
  // In ASCII, since it may be shown on a terminal.
  return more.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace airlock::replay
