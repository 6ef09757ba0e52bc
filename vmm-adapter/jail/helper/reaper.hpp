#pragma once

namespace airlock::jail {

/// Collects ReaperOrders from the socket `line` until the server closes it or dies, and then
/// carries them out.
void reap_after_server(int line);

}  // namespace airlock::jail
