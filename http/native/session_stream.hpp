#pragma once

#include "http/native/call.hpp"
#include "http/native/session_events.hpp"

namespace airlock::http::native {

/// What a reader has been told, for a node that resumes its stream.
struct ToldSoFar {
  bool is_truncated = false;
  bool has_exit = false;
};

struct OutputCursor {
  std::uint64_t offset = 0;
  const char* resync_reason = nullptr;  ///< Why the client's own cursor was no use.
  bool for_socket = false;  ///< Events carry their offset, and count from 1 on each socket.
  bool follows = true;      ///< If false, the events end with the current output.
  bool resumes = false;     ///< The reader has had the events that open a stream.
  std::shared_ptr<ToldSoFar> told = std::make_shared<ToldSoFar>();
};

OutputCursor cursor_after(std::optional<std::uint64_t> last_event_id);

/// Sends a started command's events from `process_started` on, and an empty batch now and then
/// while it is quiet. Returns the reason for the `closed` event.
Task<const char*> follow_command(const Core& core, SessionProgress progress, OutputCursor cursor,
                                 std::function<Task<void>(SessionEvents)> send);

/// Streams `lead`, and then a started command's events from the call's Last-Event-ID on. The same
/// request resumes it.
Response session_response(const Call& call, SessionProgress progress, int status,
                          bool follows = true, std::string lead = {});

}  // namespace airlock::http::native
