#include "http/native/session_stream.hpp"

#include <fmt/core.h>

#include "events/support/crypto.hpp"
#include "http/event_stream.hpp"

namespace airlock::http::native {
namespace {

// An id is this plus an offset. Smaller numbers are then no ids, and every real id exceeds them,
// as SPACE's clients expect.
constexpr std::uint64_t output_id_base = std::uint64_t{1} << 52;

SessionEvent make_event(const char* type, Json fields, std::optional<std::uint64_t> id = {}) {
  fields["type"] = type;
  return {type, to_text(fields), id};
}

/// The same with no tree, for the events that every command has.
JsonObject fields_for(const char* type) { return JsonObject().add("type", type); }

std::string as_sse(const SessionEvent& event) {
  return stream_event(event.type, event.data, event.id);
}

SessionEvent exit_event(const Session& session, bool truncated) {
  const ProcessEnd& end = *session.end;
  JsonObject fields = fields_for("process_exited");
  fields.add("process_id", session.id)
      .add("exit_code", end.exit_code)
      .add("status", end.status)
      .add("output_truncated", truncated);
  if (end.signal) fields.add("signal", *end.signal);
  if (end.reason) fields.add("reason", end.reason->code);
  return {"process_exited", std::move(fields).text()};
}

class OutputEvents {
 public:
  OutputEvents(OutputReader reader, const OutputCursor& cursor)
      : reader_(std::move(reader)),
        resync_reason_(cursor.resync_reason),
        for_socket_(cursor.for_socket) {}

  /// The events for some of the output below `length`. It waits for the disk.
  SessionEvents next(std::uint64_t length) {
    const OutputPage page = reader_.read(length);
    SessionEvents events;
    if (page.skipped_to || resync_reason_ != nullptr) {
      const std::uint64_t offset = page.skipped_to.value_or(0);
      Json fields{{"reason", resync_reason_ != nullptr ? resync_reason_ : "cursor_out_of_window"}};
      if (for_socket_) fields["offset"] = offset;
      events.push_back(make_event("resync_required", std::move(fields), output_id_base + offset));
      resync_reason_ = nullptr;
    }
    truncated_ = truncated_ || page.skipped_to;
    for (const auto& [chunk, number, end_offset, at] : page.chunks) {
      // Written directly: base64 needs no escaping, and this is the bulk of all traffic.
      const char* type = chunk.channel == Channel::out ? "stdout" : "stderr";
      const std::string place = for_socket_
                                    ? fmt::format(R"({},"offset":{})", ++chunks_sent_, end_offset)
                                    : std::to_string(number);
      events.push_back({type,
                        fmt::format(R"({{"type":"{}","seq":{},"data_base64":"{}"}})", type, place,
                                    to_base64(chunk.bytes)),
                        output_id_base + end_offset});
    }
    return events;
  }

  /// In place of all that is left.
  SessionEvent skip_expired(std::uint64_t length) {
    truncated_ = true;
    Json fields{{"reason", "output_expired"}};
    if (for_socket_) fields["offset"] = length;
    return make_event("resync_required", std::move(fields), output_id_base + length);
  }

  [[nodiscard]] bool has_more(std::uint64_t length) const {
    return reader_.offset() < length || resync_reason_ != nullptr;
  }
  [[nodiscard]] std::uint64_t offset() const { return reader_.offset(); }
  [[nodiscard]] bool truncated() const { return truncated_; }

 private:
  OutputReader reader_;
  const char* resync_reason_;  ///< Set until the reader has been told that it starts over.
  bool for_socket_;
  std::uint64_t chunks_sent_ = 0;
  bool truncated_ = false;
};

}  // namespace

OutputCursor cursor_after(std::optional<std::uint64_t> last_event_id) {
  const std::uint64_t id = last_event_id.value_or(output_id_base);
  return id < output_id_base ? OutputCursor{0, "cursor_replay_unavailable"}
                             : OutputCursor{id - output_id_base};
}

SessionEvent attached_event(const std::string& session) {
  return {"attached", fields_for("attached")
                          .add("session_id", session)
                          .add("route_generation", 1)
                          .add("current_node_id", "local")
                          .text()};
}

std::string session_event(const char* type, Json fields, std::optional<std::uint64_t> id) {
  return as_sse(make_event(type, std::move(fields), id));
}

Task<const char*> follow_command(const Core& core, SessionProgress progress, OutputCursor cursor,
                                 std::function<Task<void>(SessionEvents)> send) {
  const Session& session = progress.session;
  if (session.pid) {
    co_await send({SessionEvent{"process_started", fields_for("process_started")
                                                       .add("process_id", session.id)
                                                       .add("pid", session.pid)
                                                       .text()}});
  }
  if (cursor.offset > progress.output_length)
    cursor = {0, "cursor_out_of_window", cursor.for_socket, cursor.follows};
  OutputEvents output(core.read_output(session, cursor.offset), cursor);
  const auto wait_for_more = [&]() -> Task<void> {
    progress = co_await core.sessions().progress_beyond(session.id, output.offset());
  };
  while (!session.revoked) {
    const bool has_more = output.has_more(progress.output_length);
    if (has_more && !session.output_expired) {
      SessionEvents events;
      const std::optional<Error> error = co_await error_from(
          blocking(core.runtime().pool, [&] { events = output.next(progress.output_length); }));
      if (error) {
        co_await wait_for_more();  // It returns at once, and tells whether retention is to blame.
        if (!session.output_expired) throw Failure(*error);
        continue;
      }
      co_await send(std::move(events));
    } else if (session.end) {
      if (has_more) co_await send({output.skip_expired(progress.output_length)});
      co_await send({exit_event(session, output.truncated())});
      co_return "backend_closed";
    } else if (!cursor.follows) {
      co_return "caught_up";
    }
    if (!cursor.follows) continue;
    if (!co_await core.runtime().clock.finishes_within(keep_alive_interval, wait_for_more())) {
      co_await send({});
    }
  }
  co_return "revoked";
}

Task<void> stream_session(const Core& core, SessionProgress progress, OutputCursor cursor,
                          std::string lead, BodyWriter write) {
  co_await write(lead + as_sse(attached_event(progress.session.id)));
  // By value, so that they are gone before a slow reader is waited for.
  const auto send = [&](SessionEvents events) {
    std::string text = events.empty() ? keep_alive_comment : "";
    for (const SessionEvent& event : events)
      append_stream_event(text, event.type, event.data, event.id);
    return write(std::move(text));
  };
  std::string last;
  try {
    const char* reason = co_await follow_command(core, std::move(progress), cursor, send);
    last = stream_event("closed", fields_for("closed").add("reason", reason).text());
  } catch (const std::exception& exception) {
    Json fields = describe_error(error_of(exception), Plane::data);
    fields["code"] = "backend_stream_error";
    last = session_event("error", std::move(fields));
  }
  co_await write(std::move(last));
}

}  // namespace airlock::http::native
