#pragma once

#include "events/output.hpp"
#include "events/sandbox.hpp"
#include "events/session.hpp"
#include "service/files/file_requests.hpp"

/// What a session tells its clients, over SSE or a WebSocket.
namespace airlock::http::native {

struct SessionEvent {
  const char* type;
  std::string data;  ///< One line of JSON, which repeats the type.
  std::optional<std::uint64_t> id;
};
using SessionEvents = std::vector<SessionEvent>;

SessionEvent attached_event(const std::string& session, const std::string& node);
SessionEvent started_event(const Session& session);
SessionEvent output_event(const Chunk& chunk, std::uint64_t seq,
                          std::optional<std::uint64_t> end_offset);
SessionEvent exit_event(const Session& session, bool truncated);
/// The event that says that the sandbox is paused or suspended, or that it runs again.
SessionEvent guest_state_event(const Sandbox& sandbox, const std::string& node);
SessionEvent resync_event(const char* reason, std::optional<std::uint64_t> offset = {});
/// Adds one to `count`, unless the change only says that some were lost.
SessionEvent change_event(const FileChange& change, std::uint64_t& count);
SessionEvent closed_event(const char* reason);
SessionEvent stream_error_event(const Error& error);

std::string as_sse(const SessionEvent& event);

}  // namespace airlock::http::native
