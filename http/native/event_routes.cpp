#include <fmt/format.h>

#include <sstream>

#include "http/field.hpp"
#include "http/native/selection.hpp"
#include "http/transport/event_stream.hpp"
#include "http/transport/syntax.hpp"
#include "service/fleet/fleet_events.hpp"
#include "service/fleet/webhook_requests.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t webhook_url_bytes_max = 2048;

void require_event_types(const char* field, const std::vector<std::string>& types) {
  for (const std::string& type : types) {
    if (std::ranges::count(fleet_event_types, type) != 0) continue;
    throw Failure(Errc::invalid_request,
                  fmt::format("{} must be among {}", field, fmt::join(fleet_event_types, ", ")),
                  {{"field", field}});
  }
}

/// Where a stream stands. As an event's id, it is the time at which the first stream began, and
/// then `/NODE:POSITION` for each node. That time keeps out the past of a node that joins later.
struct StreamPlace {
  Instant since;
  FleetCursor cursor;

  [[nodiscard]] std::string event(std::string_view type, std::string_view data) const {
    std::string id = std::to_string(since.time_since_epoch().count());
    for (const auto& [node, position] : cursor.positions)
      id += fmt::format("/{}:{}", node, position);
    return fmt::format("event: {}\ndata: {}\nid: {}\n\n", type, data, id);
  }
};

StreamPlace read_stream_place(const std::string& id) {
  const auto number_in = [](const std::string& text) {
    const std::optional<std::uint64_t> number = parse_unsigned(text);
    if (number && *number < std::uint64_t{1} << 47) return *number;
    throw Failure(Errc::invalid_request,
                  "Last-Event-ID must be 0, or the id of an event of this stream");
  };
  std::istringstream parts(id);
  std::string part;
  std::getline(parts, part, '/');
  StreamPlace place{Instant(Duration(number_in(part)))};
  while (std::getline(parts, part, '/')) {
    const std::size_t colon = part.find(':');
    place.cursor.positions[part.substr(0, colon)] = number_in(part.substr(colon + 1));
  }
  return place;
}

Task<void> follow_fleet(const Core& core, FleetEventFilter filter, StreamPlace place,
                        BodyWriter write) {
  co_await write(place.event("ready", "{}"));
  for (;;) {
    std::string text;
    for (const auto& [node, page] :
         co_await core.events().on_all_nodes(filter, place.cursor, keep_alive_interval)) {
      for (const FleetEvent& event : page.events) {
        place.cursor.positions[node] = event.position;
        text += place.event(event.type, event.text);
      }
      place.cursor.positions[node] = page.position;
    }
    co_await write(text.empty() ? keep_alive_comment : text);
  }
}

Task<Response> stream_fleet_events(const Call& call) {
  FleetEventFilter filter{call.caller.tenant, list_in_query(call.request, "types"),
                          read_selection(call.request).labels};
  require_event_types("types", filter.types);
  StreamPlace place{call.core.runtime().clock.now()};
  if (const std::string last(call.request.header("last-event-id").value_or("")); !last.empty()) {
    place = read_stream_place(last);
  } else {
    const FleetCursor ends{.of_other_nodes = FleetCursor::end};
    for (const auto& [node, page] : co_await call.core.events().on_all_nodes(filter, ends, {}))
      place.cursor.positions[node] = page.position;
  }
  filter.since = place.since;
  co_return stream_response(200,
                            std::bind_front(follow_fleet, std::cref(call.core), filter, place));
}

Json describe_webhook(const WebhookView& view) {
  const Webhook& webhook = view.webhook;
  const char* state = view.failure ? "failing" : "active";
  return {{"id", webhook.id},
          {"origin", webhook.origin},
          {"types", webhook.types},
          {"labels", webhook.labels},
          {"state", view.has_ended ? "ended" : state},
          {"failure", view.failure},
          {"created_by", webhook.created_by},
          {"created_at", webhook.created_at}};
}

Task<Response> list_webhooks(const Call& call) {
  Json listed = Json::array();
  for (const WebhookView& view : call.core.webhooks().list(call.caller))
    listed.push_back(describe_webhook(view));
  co_return json_response(200, {{"data", listed}});
}

Task<Response> create_webhook(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const std::string url = body["url"].text(webhook_url_bytes_max);
  Webhook wanted{.labels = labels_in(read_metadata(body["labels"]))};
  if (const Field types = body["types"]) {
    if (types.array().size() > fleet_event_types.size()) types.refuse("has a type twice");
    for (const Json& type : types.array()) wanted.types.push_back(types.part(type).text(SIZE_MAX));
  }
  require_event_types("types", wanted.types);
  const WebhookRequests& webhooks = call.core.webhooks();
  const Webhook made =
      co_await webhooks.add(call.caller, call.idempotency({}).scoped_key, url, wanted);
  Json described = describe_webhook({made});
  described["secret"] = webhooks.secret_of(made);
  co_return json_response(201, described);
}

Task<Response> delete_webhook(const Call& call) {
  co_await call.core.webhooks().remove(call.caller, call.id("webhook_id", id_prefix::webhook));
  co_return Response{204};
}

}  // namespace

std::vector<Route> event_routes() {
  return {{"GET", "/events", stream_fleet_events, Access::reader},
          {"GET", "/webhooks", list_webhooks, Access::reader},
          {"POST", "/webhooks", create_webhook},
          {"DELETE", "/webhooks/{webhook_id}", delete_webhook}};
}

}  // namespace airlock::http::native
