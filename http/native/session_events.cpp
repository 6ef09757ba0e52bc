#include "http/native/session_events.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "base/json_text.hpp"
#include "http/native/socket_frames.hpp"
#include "http/transport/event_stream.hpp"

namespace airlock::http::native {
namespace {

class EventDraft {
 public:
  explicit EventDraft(const char* type) : type_(type) { fields_.add("type", type); }

  template <class Value>
  EventDraft& add(std::string_view name, const Value& value) {
    fields_.add(name, value);
    return *this;
  }

  SessionEvent finish() { return {type_, std::move(fields_).text()}; }

 private:
  const char* type_;
  JsonObject fields_;
};

}  // namespace

SessionEvent attached_event(const std::string& session, const std::string& node) {
  return EventDraft("attached")
      .add("session_id", session)
      .add("route_generation", 1)
      .add("current_node_id", node)
      .finish();
}

SessionEvent started_event(const Session& session) {
  return EventDraft("process_started")
      .add("process_id", session.id)
      .add("pid", session.pid)
      .finish();
}

SessionEvent output_event(const Chunk& chunk, std::uint64_t seq,
                          std::optional<std::uint64_t> end_offset) {
  // Written directly: base64 needs no escaping, and this is the bulk of all traffic.
  const char* type = chunk.channel == Channel::out ? "stdout" : "stderr";
  const std::string offset = end_offset ? fmt::format(R"(,"offset":{})", *end_offset) : "";
  return {type, fmt::format(R"({{"type":"{}","seq":{}{},"data_base64":"{}"}})", type, seq, offset,
                            to_base64(chunk.bytes))};
}

SessionEvent exit_event(const Session& session, bool truncated) {
  const ProcessEnd& end = *session.end;
  EventDraft event("process_exited");
  event.add("process_id", session.id)
      .add("exit_code", end.exit_code)
      .add("status", end.status)
      .add("output_truncated", truncated);
  if (end.signal) event.add("signal", *end.signal);
  if (end.reason) event.add("reason", end.reason->code);
  if (end.usage) event.add("usage", *end.usage);
  if (session.late_session) event.add("late_session_id", *session.late_session);
  return event.finish();
}

// SPACE's clients know these two types, and would fail on a new one or a new `reason`.
SessionEvent guest_state_event(const Sandbox& sandbox, const std::string& node) {
  if (sandbox.phase == SandboxPhase::running) {
    return EventDraft("backend_reconnected")
        .add("route_generation", 1)
        .add("current_node_id", node)
        .finish();
  }
  const std::string cause = sandbox.reason ? " (" + sandbox.reason->message + ')' : "";
  const std::string message =
      "the sandbox is " + name_of(sandbox.phase) + cause + "; the command goes on once it is woken";
  return EventDraft("backend_reconnecting")
      .add("route_generation", 1)
      .add("reason", std::string("worker_unavailable"))
      .add("sandbox_state", sandbox.phase)
      .add("message", message)
      .finish();
}

SessionEvent resync_event(const char* reason, std::optional<std::uint64_t> offset) {
  EventDraft event("resync_required");
  if (offset) event.add("offset", *offset);
  return event.add("reason", reason).finish();
}

SessionEvent change_event(const FileChange& change, std::uint64_t& count) {
  if (change.kind == ChangeKind::lost) return resync_event("file_watch_restarted");
  return EventDraft("file_event")
      .add("seq", ++count)
      .add("path", change.path)
      .add("kind", change.kind)
      .finish();
}

SessionEvent closed_event(const char* reason) {
  return EventDraft("closed").add("reason", reason).finish();
}

SessionEvent stream_error_event(const Error& error) {
  return {"error", error_frame("backend_stream_error", error)};
}

std::string as_sse(const SessionEvent& event) {
  return stream_event(event.type, event.data, event.id);
}

}  // namespace airlock::http::native
