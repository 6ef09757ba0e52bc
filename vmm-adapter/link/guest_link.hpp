#pragma once

#include "vmm-adapter/unix_socket.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

/// Opens a link over `socket`, agrees on a protocol version, and sets identity and clock.
/// The guest is not trusted: whatever it sends, the link holds a bounded amount of memory.
Task<std::shared_ptr<Guest>> open_guest_link(UnixSocket socket, Identity identity);

/// The one link that a VM has at a time.
class MachineLink {
 public:
  /// Call it before a pause, and before the next socket is dialled.
  void close_unless_held();
  /// Resumes the link over `socket` if it is held, and else is open_guest_link(). After a failure
  /// the link is either still held, or closed.
  Task<std::shared_ptr<Guest>> open(UnixSocket socket, Identity identity);

 private:
  std::weak_ptr<Guest> guest_;
};

}  // namespace airlock
