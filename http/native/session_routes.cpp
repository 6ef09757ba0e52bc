#include "http/field.hpp"
#include "http/native/representations.hpp"
#include "http/native/session_socket.hpp"
#include "http/native/session_stream.hpp"
#include "http/transport/event_stream.hpp"
#include "service/history/record_requests.hpp"
#include "service/history/redaction_requests.hpp"

namespace airlock::http::native {
namespace {

std::optional<SessionKind> read_kind(const Request& request) {
  const auto given = request.query.find("kind");
  if (given == request.query.end() || given->second.empty()) return std::nullopt;
  SessionKind kind{};
  if (boost::describe::enum_from_string(given->second.c_str(), kind)) return kind;
  throw Failure(Errc::invalid_request,
                "kind must be one of terminal, process, file_watch, port, protocol",
                {{"field", "kind"}});
}

Task<Response> list_sessions(const Call& call) {
  co_return call.page_response(
      co_await call.core.sessions().list(call.caller, call.sandbox_id(), read_kind(call.request),
                                         call.page_request()),
      describe_session_without_token);
}

Task<Response> get_session(const Call& call) {
  const Session session =
      co_await call.core.sessions().get(call.caller, call.sandbox_id(), call.session_id());
  co_return json_response(200, describe_session_without_token(session));
}

Task<Response> get_session_output(const Call& call) {
  const SessionRequests& sessions = call.core.sessions();
  const Session session = co_await sessions.get(call.caller, call.sandbox_id(), call.session_id());
  if (session.error)
    throw Failure(Errc::conflict, "the command did not start: " + session.error->message);
  if (session.phase == SessionPhase::pending) {
    throw Failure(Errc::conflict, "the session has started no command");
  }
  SessionProgress progress = co_await sessions.progress(session.id);
  const Json follows = call.request.parameter("follow").value_or("true");
  // Revoking ends the session's own tokens and streams, and hides nothing from its tenant.
  const bool was_revoked = std::exchange(progress.session.revoked, false);
  co_return session_response(call, std::move(progress), 200,
                             Field(follows, "follow").flag() && !was_revoked);
}

Task<Response> revoke_session(const Call& call) {
  const Session session =
      co_await call.core.sessions().revoke(call.caller, call.sandbox_id(), call.session_id());
  co_return json_response(200, describe_session_without_token(session));
}

Task<Response> redaction_response(const Call& call, Json sessions, Instant typed_at) {
  Json images = Json::array();
  for (const Snapshot& image :
       co_await call.core.redactions().images_since(call.caller, call.sandbox_id(), typed_at)) {
    images.push_back({{"sandbox_id", image.sandbox},
                      {"snapshot_id", image.id},
                      {"step", image.step ? Json(image.step->number) : Json()}});
  }
  co_return json_response(200, {{"sessions", sessions}, {"snapshots", images}});
}

Task<Response> redact_session(const Call& call) {
  Json sessions = Json::array();
  for (const Redaction& done :
       co_await call.core.redactions().redact(call.caller, call.sandbox_id(), call.session_id())) {
    sessions.push_back({{"sandbox_id", done.sandbox},
                        {"session_id", done.session},
                        {"text_erased", done.text_erased}});
  }
  const Session named =
      co_await call.core.sessions().get(call.caller, call.sandbox_id(), call.session_id());
  co_return co_await redaction_response(call, std::move(sessions), named.created_at);
}

Task<Response> redact_record(const Call& call) {
  const Json json = call.json_body();
  const std::string source = Field(json)["source"].choice({"files", "system"});
  const Sandbox sandbox = co_await call.core.record().catch_up(call.caller, call.sandbox_id());
  co_await call.core.redactions().redact_record(call.caller.cause, sandbox.id, source);
  co_return co_await redaction_response(call, Json::array(), sandbox.created_at);
}

Task<Response> issue_attachment(const Call& call) {
  const Session session =
      co_await call.core.sessions().get(call.caller, call.sandbox_id(), call.session_id());
  require_attachable(session, call.core.runtime().clock.now());
  co_return json_response(200, describe_attach(call, session));
}

}  // namespace

std::vector<Route> session_routes() {
  const std::string session = "/sandboxes/{sandbox_id}/sessions/{session_id}";
  return {{"GET", "/sandboxes/{sandbox_id}/sessions", list_sessions, Access::reader},
          {"GET", session, get_session, Access::reader},
          {"GET", session + "/output", get_session_output, Access::reader},
          {"DELETE", session, revoke_session},
          {"POST", session + ":attach", issue_attachment},
          {"POST", session + ":redact", redact_session, Access::administrator},
          {"POST", "/sandboxes/{sandbox_id}/record:redact", redact_record, Access::administrator},
          {"GET", "/sessions/{session_id}/attach", attach_socket, Access::socket_token}};
}

}  // namespace airlock::http::native
