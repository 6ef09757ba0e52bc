#pragma once

#include "http/native/call.hpp"

namespace airlock::http::native {

/// One of a session's events, which repeat their type inside their data.
std::string session_event(const char* type, Json fields, std::optional<std::uint64_t> id = {});

/// Writes `lead`, and then a started command's events from after `last_event_id` to its end.
Task<void> stream_session(const Core& core, SessionProgress progress,
                          std::optional<std::uint64_t> last_event_id, std::string lead,
                          BodyWriter write);

}  // namespace airlock::http::native
