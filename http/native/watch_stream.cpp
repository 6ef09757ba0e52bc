#include "http/native/watch_stream.hpp"

#include "http/native/session_events.hpp"
#include "http/transport/event_stream.hpp"
#include "service/files/file_requests.hpp"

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
    std::string lead = as_sse(attached_event(session_, core_.node_name()));
    if (resumes_) lead += numbered(resync_event("cursor_replay_unavailable"));
    co_await write(std::move(lead));

    const std::optional<Error> error =
        co_await error_from(either(follow(write), core_.sessions().revocation(session_)));
    co_await write(numbered(error ? stream_error_event(*error)
                                  : closed_event(ended_ ? "backend_closed" : "revoked")));
  }

 private:
  std::string numbered(SessionEvent event) {
    event.id = ++last_id_;
    return as_sse(event);
  }

  Task<void> follow(const BodyWriter& write) {
    std::string text;
    const auto take = [&]() -> Task<void> {
      const std::vector<FileChange> changes = co_await next_();
      ended_ = changes.empty();
      for (const FileChange& change : changes) text += numbered(change_event(change, changes_));
    };
    for (;;) {
      co_await core_.runtime().clock.finishes_within(keep_alive_interval, take());
      if (ended_) co_return;
      co_await write(text.empty() ? keep_alive_comment : std::exchange(text, {}));
    }
  }

  const Core& core_;
  std::string session_;
  NextChanges next_;
  bool resumes_;
  std::uint64_t last_id_;
  std::uint64_t changes_ = 0;
  bool ended_ = false;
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
