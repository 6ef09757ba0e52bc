#include "http/native/session_stream.hpp"

#include "http/transport/event_stream.hpp"
#include "service/sandboxes/output_follower.hpp"

namespace airlock::http::native {
namespace {

// An id is this plus an offset. Smaller numbers are then no ids, and every real id exceeds them,
// as SPACE's clients expect.
constexpr std::uint64_t output_id_base = std::uint64_t{1} << 52;
constexpr std::string_view truncated_mark = "truncated";

class OutputEvents {
 public:
  explicit OutputEvents(const OutputCursor& cursor)
      : resync_reason_(cursor.resync_reason),
        for_socket_(cursor.for_socket),
        truncated_(cursor.told->is_truncated) {}

  /// With an empty page, it tells only a reader that has to start over.
  SessionEvents of(const OutputPage& page) {
    SessionEvents events;
    if (page.skipped_to || resync_reason_ != nullptr) {
      events.push_back(resync_at(page.skipped_to.value_or(0), resync_reason_ != nullptr
                                                                  ? resync_reason_
                                                                  : "cursor_out_of_window"));
      resync_reason_ = nullptr;
    }
    truncated_ = truncated_ || page.skipped_to;
    for (const auto& [chunk, number, end_offset, at] : page.chunks) {
      events.push_back(for_socket_ ? output_event(chunk, ++chunks_sent_, end_offset)
                                   : output_event(chunk, number, std::nullopt));
      events.back().id = output_id_base + end_offset;
    }
    return events;
  }

  /// Skips the rest of the output, which has expired.
  SessionEvent skip_expired(std::uint64_t length) {
    truncated_ = true;
    resync_reason_ = nullptr;
    return resync_at(length, "output_expired");
  }

  [[nodiscard]] bool truncated() const { return truncated_; }

 private:
  [[nodiscard]] SessionEvent resync_at(std::uint64_t offset, const char* reason) const {
    SessionEvent event = for_socket_ ? resync_event(reason, offset) : resync_event(reason);
    event.id = output_id_base + offset;
    return event;
  }

  const char* resync_reason_;  ///< Set until the reader has been told that it starts over.
  bool for_socket_;
  bool truncated_;
  std::uint64_t chunks_sent_ = 0;
};

/// A reader that claims to be past the end starts over.
OutputCursor within_output(OutputCursor cursor, std::uint64_t length) {
  if (cursor.offset <= length) return cursor;
  cursor.offset = 0;
  cursor.resync_reason = "cursor_out_of_window";
  return cursor;
}

/// Waits for `progress`, or until there is something else to send: that the guest sleeps or runs
/// again, or else a sign of life. `told` is the guest's state as the client knows it.
Task<std::optional<SessionEvents>> await_progress(const Core& core, const Session& session,
                                                  SandboxPhase& told, Task<void> progress) {
  std::optional<SessionEvents> news;
  const auto watch_guest = [&, id = session.sandbox, life = session.incarnation]() -> Task<void> {
    const Sandbox sandbox = co_await core.sessions().next_guest_state(id, life, told);
    told = sandbox.phase;
    news = SessionEvents{guest_state_event(sandbox, core.node_name())};
  };
  const bool in_time = co_await core.runtime().clock.finishes_within(
      keep_alive_interval, either(std::move(progress), watch_guest()));
  if (!in_time && !news) news.emplace();
  co_return news;
}

}  // namespace

OutputCursor cursor_after(std::optional<std::uint64_t> last_event_id) {
  const std::uint64_t id = last_event_id.value_or(output_id_base);
  return id < output_id_base ? OutputCursor{0, "cursor_replay_unavailable"}
                             : OutputCursor{id - output_id_base};
}

Task<const char*> follow_command(const Core& core, SessionProgress progress, OutputCursor cursor,
                                 std::function<Task<void>(SessionEvents)> send) {
  if (progress.session.pid && !cursor.resumes) co_await send({started_event(progress.session)});
  cursor = within_output(std::move(cursor), progress.output_length);
  OutputFollower output =
      core.sessions().follow(std::move(progress), cursor.offset, cursor.follows);
  OutputEvents encoder(cursor);

  using Step = OutputFollower::Step;
  for (SandboxPhase told = SandboxPhase::running;;) {
    SessionEvents events;
    const Step step =
        co_await output.next([&](const OutputPage& page) { events = encoder.of(page); });
    if (step == Step::revoked) co_return "revoked";
    if (step == Step::expired) events = {encoder.skip_expired(output.offset())};
    if (step == Step::caught_up || step == Step::ended) events = encoder.of({});
    const bool has_exited = step == Step::ended && output.session().end;
    if (has_exited) events.push_back(exit_event(output.session(), encoder.truncated()));
    *cursor.told = {encoder.truncated(), has_exited};
    if (!events.empty()) co_await send(std::move(events));

    if (has_exited) co_return "backend_closed";
    if (step == Step::output || step == Step::expired) continue;
    if (step == Step::ended || !cursor.follows) co_return "caught_up";
    if (auto news = co_await await_progress(core, output.session(), told, output.wait())) {
      co_await send(std::move(*news));
    }
  }
}

namespace {

Task<void> stream_session(const Core& core, SessionProgress progress, OutputCursor cursor,
                          std::string lead, BodyWriter write) {
  co_await write(cursor.resumes
                     ? keep_alive_comment
                     : lead + as_sse(attached_event(progress.session.id, core.node_name())));
  // By value, so that they are gone before a slow reader is waited for.
  const auto send = [&](SessionEvents events) {
    std::string text = events.empty() ? keep_alive_comment : "";
    for (const SessionEvent& event : events)
      append_stream_event(text, event.type, event.data, event.id);
    return write(std::move(text));
  };
  SessionEvent last{};
  try {
    last = closed_event(co_await follow_command(core, std::move(progress), cursor, send));
  } catch (const std::exception& exception) {
    last = stream_error_event(error_of(exception));
  }
  co_await write(as_sse(last));
}

}  // namespace

Response session_response(const Call& call, SessionProgress progress, int status, bool follows,
                          std::string lead) {
  OutputCursor cursor = cursor_after(call.last_event_id());
  cursor.follows = follows;
  cursor.resumes = call.request.header(resumes_header).has_value();
  cursor.told->is_truncated = call.request.header(resumes_header) == truncated_mark;
  Response response =
      stream_response(status, std::bind_front(stream_session, std::cref(call.core),
                                              std::move(progress), cursor, std::move(lead)));
  response.resume = [told = cursor.told](Request& request) {
    if (told->is_truncated) request.headers[std::string(resumes_header)] = truncated_mark;
  };
  response.is_ending = [told = cursor.told] { return told->has_exit; };
  return response;
}

}  // namespace airlock::http::native
