#pragma once

namespace airlock::jail {

/// Reads ReaperOrders from the socket `server` until the server closes it or dies, and then carries
/// them out.
void reap_after_server(int server);

}  // namespace airlock::jail
