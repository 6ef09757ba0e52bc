#include "base/ordinal.hpp"
#include "http/native/representations.hpp"
#include "http/transport/event_stream.hpp"

namespace airlock::http::native {
namespace {

Task<Response> get_operation(const Call& call) {
  const Operation operation = co_await call.core.sandboxes().operation(
      call.caller, call.id("operation_id", id_prefix::operation), call.timeout());
  co_return call.with_timeout_applied(json_response(200, describe_operation(operation)));
}

Task<void> follow_operation(const Core& core, Caller caller, std::string id, std::uint64_t sequence,
                            BodyWriter write) {
  for (bool ended = false; !ended;) {
    // Read first: an operation that had ended by then has all its events in what follows.
    ended = (co_await core.sandboxes().operation(caller, id)).ended();
    std::string text;
    for (const Event& event :
         co_await core.sandboxes().operation_events(caller, id, sequence, keep_alive_interval)) {
      text += stream_event(event.type, to_text(describe_operation_event(event)), event.sequence);
      sequence = event.sequence;
    }
    if (!text.empty() || !ended) co_await write(text.empty() ? keep_alive_comment : text);
  }
}

Task<Response> get_operation_events(const Call& call) {
  const std::string id = call.id("operation_id", id_prefix::operation);
  if (call.accepts_event_stream()) {
    co_await call.core.sandboxes().operation(call.caller, id);
    co_return stream_response(
        200, std::bind_front(follow_operation, std::cref(call.core), call.caller, id,
                             call.last_event_id().value_or(0)));
  }
  const PageRequest asked = call.page_request();
  Page<Event> page{co_await call.core.sandboxes().operation_events(
      call.caller, id, asked.after.empty() ? 0 : decode_ordinal(asked.after))};
  if (page.items.size() > asked.limit) {
    page.items.resize(asked.limit);
    page.next = encode_ordinal(page.items.back().sequence);
  }
  co_return call.page_response(page, describe_operation_event);
}

}  // namespace

std::vector<Route> operation_routes() {
  return {{"GET", "/operations/{operation_id}", get_operation, Access::reader},
          {"GET", "/operations/{operation_id}/events", get_operation_events, Access::reader}};
}

}  // namespace airlock::http::native
