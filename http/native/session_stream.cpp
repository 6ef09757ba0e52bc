#include "http/native/session_stream.hpp"

#include <fmt/core.h>

#include "events/support/crypto.hpp"
#include "http/event_stream.hpp"

namespace airlock::http::native {
namespace {

// An id is this plus an offset. Smaller numbers are then no ids, and every real id exceeds them,
// as SPACE's clients expect.
constexpr std::uint64_t output_id_base = std::uint64_t{1} << 52;

std::string resync_event(const char* reason, std::uint64_t offset) {
  return session_event("resync_required", {{"reason", reason}}, output_id_base + offset);
}

std::string exit_events(const Session& session, bool truncated) {
  const ProcessEnd& end = *session.end;
  Json fields{{"process_id", session.id},
              {"exit_code", end.exit_code},
              {"status", end.status},
              {"output_truncated", truncated}};
  if (end.signal) fields["signal"] = *end.signal;
  if (end.reason) fields["reason"] = end.reason->code;
  return session_event("process_exited", std::move(fields)) +
         session_event("closed", {{"reason", "backend_closed"}});
}

class OutputEvents {
 public:
  OutputEvents(OutputReader reader, const char* resync_reason)
      : reader_(std::move(reader)), resync_reason_(resync_reason) {}

  /// The events for some of the output below `length`. It waits for the disk.
  std::string next(std::uint64_t length) {
    const OutputPage page = reader_.read(length);
    std::string text;
    if (page.skipped_to || resync_reason_ != nullptr) {
      text = resync_event(resync_reason_ != nullptr ? resync_reason_ : "cursor_out_of_window",
                          page.skipped_to.value_or(0));
      resync_reason_ = nullptr;
    }
    truncated_ = truncated_ || page.skipped_to;
    for (const auto& [chunk, number, end_offset] : page.chunks) {
      // Written directly: base64 needs no escaping, and this is the bulk of all traffic.
      const char* type = chunk.channel == Channel::out ? "stdout" : "stderr";
      text += stream_event(type,
                           fmt::format(R"({{"type":"{}","seq":{},"data_base64":"{}"}})", type,
                                       number, to_base64(chunk.bytes)),
                           output_id_base + end_offset);
    }
    return text;
  }

  [[nodiscard]] bool has_more(std::uint64_t length) const {
    return reader_.offset() < length || resync_reason_ != nullptr;
  }
  [[nodiscard]] std::uint64_t offset() const { return reader_.offset(); }
  [[nodiscard]] bool truncated() const { return truncated_; }

 private:
  OutputReader reader_;
  const char* resync_reason_;  ///< Set until the reader has been told that it starts over.
  bool truncated_ = false;
};

OutputEvents resume(const Core& core, const SessionProgress& progress,
                    std::optional<std::uint64_t> last_event_id) {
  const std::uint64_t id = last_event_id.value_or(output_id_base);
  const char* reason = nullptr;
  if (id < output_id_base) {
    reason = "cursor_replay_unavailable";
  } else if (id - output_id_base > progress.output_length) {
    reason = "cursor_out_of_window";
  }
  return {core.read_output(progress.session, reason != nullptr ? 0 : id - output_id_base), reason};
}

Task<void> follow_output(const Core& core, SessionProgress progress, OutputEvents output,
                         BodyWriter write) {
  const auto wait_for_more = [&]() -> Task<void> {
    progress = co_await core.sessions().progress_beyond(progress.session.id, output.offset());
  };
  for (;;) {
    while (output.has_more(progress.output_length)) {
      co_await write(co_await blocking(core.runtime().pool,
                                       [&] { return output.next(progress.output_length); }));
    }
    if (progress.session.end) break;
    if (!co_await core.runtime().clock.finishes_within(keep_alive_interval, wait_for_more())) {
      co_await write(keep_alive_comment);
    }
  }
  co_await write(exit_events(progress.session, output.truncated()));
}

}  // namespace

std::string session_event(const char* type, Json fields, std::optional<std::uint64_t> id) {
  fields["type"] = type;
  return stream_event(type, to_text(fields), id);
}

Task<void> stream_session(const Core& core, SessionProgress progress,
                          std::optional<std::uint64_t> last_event_id, std::string lead,
                          BodyWriter write) {
  const Session& session = progress.session;
  lead += session_event(
      "attached",
      {{"session_id", session.id}, {"route_generation", 1}, {"current_node_id", "local"}});
  if (session.pid)
    lead += session_event("process_started", {{"process_id", session.id}, {"pid", session.pid}});
  co_await write(std::move(lead));

  OutputEvents output = resume(core, progress, last_event_id);
  const std::optional<Error> error =
      co_await error_from(follow_output(core, std::move(progress), std::move(output), write));
  if (!error) co_return;
  Json fields = describe_error(*error, Plane::data);
  fields["code"] = "backend_stream_error";
  co_await write(session_event("error", std::move(fields)));
}

}  // namespace airlock::http::native
