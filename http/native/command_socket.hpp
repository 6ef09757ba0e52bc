#pragma once

#include "http/native/call.hpp"
#include "http/transport/web_socket.hpp"

namespace airlock::http::native {

/// Sends a started command's output from `offset` on, and obeys the client's frames.
/// Returns the reason for the `closed` frame.
Task<const char*> drive_command_over(WebSocket& socket, const Core& core, Cause cause,
                                     SessionProgress progress, std::uint64_t offset);

}  // namespace airlock::http::native
