#include "base/crypto.hpp"
#include "base/signature.hpp"
#include "base/time_text.hpp"
#include "http/field.hpp"
#include "http/native/representations.hpp"
#include "http/transport/event_stream.hpp"
#include "http/transport/syntax.hpp"
#include "service/history/history_requests.hpp"
#include "service/history/record_requests.hpp"

namespace airlock::http::native {
namespace {

Json describe_history_event(const LinkedEvent& linked) {
  const Event& event = linked.event;
  return {{"type", event.type},
          {"stream", event.stream},
          {"sequence", event.sequence},
          {"link", linked.link},
          {"hash", to_hex(linked.hash)},
          {"time", event.time},
          {"principal", event.cause.principal},
          {"request_id", event.cause.request_id},
          {"summary", linked.summary},
          {"data", event.data}};
}

Task<void> follow_history(const Core& core, Caller caller, std::string sandbox, std::uint64_t link,
                          BodyWriter write) {
  for (bool ended = false; !ended;) {
    const HistoryPart part =
        co_await core.history().events_after(caller, sandbox, link, keep_alive_interval);
    std::string text;
    for (const LinkedEvent& linked : part.events) {
      link = linked.link;
      text += stream_event(linked.event.type, to_text(describe_history_event(linked)), link);
    }
    ended = part.ended;
    if (!text.empty() || !ended) co_await write(text.empty() ? keep_alive_comment : text);
  }
}

Task<Response> get_history(const Call& call) {
  const HistoryRequests& history = call.core.history();
  const std::string sandbox = call.sandbox_id();
  if (!call.accepts_event_stream()) {
    co_return call.page_response(co_await history.events(call.caller, sandbox, call.page_request()),
                                 describe_history_event);
  }
  co_await history.state_at(call.caller, sandbox, {});
  co_return resumable(
      stream_response(200, std::bind_front(follow_history, std::cref(call.core), call.caller,
                                           sandbox, call.last_event_id().value_or(0))));
}

std::optional<Instant> time_in_query(const Call& call, std::string_view name) {
  const std::optional<std::string> text = call.request.parameter(name);
  return text ? std::optional(parse_time(*text)) : std::nullopt;
}

/// Whether the parameter is `other`. It may only be that, `usual`, or absent.
bool query_chooses(const Call& call, const char* name, const char* usual, const char* other) {
  const Json asked = call.request.parameter(name).value_or(usual);
  return Field(asked, name).choice({usual, other}) == other;
}

Task<Response> get_past_state(const Call& call) {
  replay::Moment moment{.time = time_in_query(call, "at")};
  if (const std::optional<std::string> link = call.request.parameter("link")) {
    moment.link = parse_unsigned(*link);
    if (!moment.link || moment.time) {
      throw Failure(Errc::invalid_request, "give either link, as a number, or at",
                    {{"field", "link"}});
    }
  }
  co_return json_response(200, describe_sandbox(co_await call.core.history().state_at(
                                   call.caller, call.sandbox_id(), moment)));
}

Task<Response> get_record(const Call& call) {
  RecordQuery query{call.request.parameter("session")};
  for (const auto& [name, bound] : {std::pair("from", &query.from), {"until", &query.until}}) {
    const std::optional<std::string> given = call.request.parameter(name);
    const std::optional<std::uint64_t> number = given ? parse_unsigned(*given) : *bound;
    if (!number) throw Failure(Errc::invalid_request, std::string(name) + " must be a number");
    *bound = *number;
  }
  co_return call.page_response(co_await call.core.record().entries(call.caller, call.sandbox_id(),
                                                                   query, call.page_request()),
                               [](const Json& entry) { return entry; });
}

Task<void> send_audit(HistoryRequests::Pieces next, BodyWriter write) {
  for (std::string piece = co_await next(); !piece.empty(); piece = co_await next()) {
    co_await write(std::move(piece));
  }
}

Task<Response> get_audit(const Call& call) {
  replay::AuditRequest request{
      .period = {time_in_query(call, "since"), time_in_query(call, "until")},
      .with_output = query_chooses(call, "output", "false", "true"),
      .as_csv = query_chooses(call, "format", "jsonl", "csv")};
  if (call.parameters.contains("sandbox_id"))
    request.sandbox = (co_await call.core.record().catch_up(call.caller, call.sandbox_id())).id;
  const std::string file = "audit-" + request.sandbox.value_or(call.caller.tenant) +
                           (request.as_csv ? ".csv" : ".jsonl");
  HistoryRequests::Pieces pieces = co_await call.core.history().export_audit(call.caller, request);
  co_return Response{.headers = {{"Content-Type", request.as_csv ? "text/csv; charset=utf-8"
                                                                 : "application/x-ndjson"},
                                 {"Content-Disposition", "attachment; filename=\"" + file + '"'}},
                     .stream = std::bind_front(send_audit, std::move(pieces)),
                     .resets_if_cut = true};
}

Task<Response> get_audit_key(const Call& call) {
  const std::string key = call.core.history().audit_public_key();
  co_return json_response(
      200, {{"algorithm", "Ed25519"}, {"public_key", to_hex(key)}, {"pem", ed25519::to_pem(key)}});
}

Task<Response> post_log_rebuild(const Call& call) {
  const std::uint64_t mended = co_await call.core.history().rebuild_projections();
  co_return json_response(200, {{"mended", mended}});
}

}  // namespace

std::vector<Route> history_routes() {
  return {{"GET", "/sandboxes/{sandbox_id}/history", get_history, Access::reader},
          {"GET", "/sandboxes/{sandbox_id}/state", get_past_state, Access::reader},
          {"GET", "/sandboxes/{sandbox_id}/record", get_record, Access::reader},
          {"GET", "/sandboxes/{sandbox_id}/audit", get_audit, Access::reader},
          {"GET", "/audit", get_audit, Access::reader},
          {"GET", "/audit/key", get_audit_key, Access::reader}};
}

std::vector<Route> log_routes() {
  return {{"POST", "/admin/api/v1/log/rebuild", post_log_rebuild, Access::operator_only}};
}

}  // namespace airlock::http::native
