#pragma once

#include "vmm-adapter/unix_socket.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

/// Opens a link over `socket`, agrees on a protocol version, and sets identity and clock.
/// The guest is not trusted: whatever it sends, the link holds a bounded amount of memory.
Task<std::shared_ptr<Guest>> open_guest_link(UnixSocket socket, Identity identity);

}  // namespace airlock
