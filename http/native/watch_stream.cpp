#include "http/native/watch_stream.hpp"

#include "actors/file_requests.hpp"
#include "http/event_stream.hpp"
#include "http/native/session_stream.hpp"

namespace airlock::http::native {
namespace {

class WatchEvents {
 public:
  WatchEvents(const Core& core, std::string session, NextChanges next,
              std::optional<std::uint64_t> last_event_id)
      : core_(core),
        session_(std::move(session)),
        next_(std::move(next)),
        resumes_(last_event_id.has_value()),
        last_id_(last_event_id.value_or(0)) {}

  Task<void> send(BodyWriter write) {
    std::string lead = session_event(
        "attached",
        {{"session_id", session_}, {"route_generation", 1}, {"current_node_id", "local"}});
    if (resumes_) lead += event("resync_required", {{"reason", "cursor_replay_unavailable"}});
    co_await write(std::move(lead));

    const std::optional<Error> error =
        co_await error_from(either(follow(write), core_.sessions().revocation(session_)));
    // Cancelling may have cut an event in two, and nothing can follow that.
    if (writing_) throw Failure(Errc::link_lost, "the stream was cut");
    if (error) {
      Json fields = describe_error(*error, Plane::data);
      fields["code"] = "backend_stream_error";
      co_await write(event("error", std::move(fields)));
    } else {
      co_await write(event("closed", {{"reason", ended_ ? "backend_closed" : "revoked"}}));
    }
  }

 private:
  std::string event(const char* type, Json fields) {
    return session_event(type, std::move(fields), ++last_id_);
  }

  std::string event_for(const FileChange& change) {
    if (change.kind == ChangeKind::lost) {
      return event("resync_required", {{"reason", "file_watch_restarted"}});
    }
    return event("file_event", {{"seq", ++changes_}, {"path", change.path}, {"kind", change.kind}});
  }

  Task<void> follow(const BodyWriter& write) {
    std::string text;
    const auto take = [&]() -> Task<void> {
      const std::vector<FileChange> changes = co_await next_();
      ended_ = changes.empty();
      for (const FileChange& change : changes) text += event_for(change);
    };
    for (;;) {
      co_await core_.runtime().clock.finishes_within(keep_alive_interval, take());
      if (ended_) co_return;
      writing_ = true;
      co_await write(text.empty() ? keep_alive_comment : std::exchange(text, {}));
      writing_ = false;
    }
  }

  const Core& core_;
  std::string session_;
  NextChanges next_;
  bool resumes_;
  std::uint64_t last_id_;
  std::uint64_t changes_ = 0;
  bool ended_ = false;
  bool writing_ = false;
};

}  // namespace

Task<Response> watch_response(const Call& call, Session session) {
  const std::optional<std::uint64_t> last_event_id = call.last_event_id();
  const auto events = std::make_shared<WatchEvents>(
      call.core, session.id, co_await call.core.files().watch(call.caller.cause, session),
      last_event_id);
  co_return stream_response(200,
                            [events](BodyWriter write) { return events->send(std::move(write)); });
}

}  // namespace airlock::http::native
