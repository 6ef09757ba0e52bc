#pragma once

#include "vmm-adapter/link/guest.hpp"

namespace airlock {

/// Runs a tool that takes and gives no bytes, and returns its result.
inline Task<Json> call_tool(Guest& guest, Json request) {
  const std::unique_ptr<GuestPipe> tool = guest.open_pipe(protocol::tool_op, std::move(request));
  co_await tool->finish();
  co_return co_await tool->result();
}

}  // namespace airlock
