#include <malloc.h>
#include <sys/reboot.h>
#include <termios.h>
#include <unistd.h>

#include <exception>
#include <memory>

#include "guest/agent/agent.hpp"
#include "guest/agent/boot.hpp"
#include "guest/agent/devices.hpp"
#include "guest/agent/serial_port.hpp"
#include "guest/agent/vsock_port.hpp"

int main() {
  using namespace airlock::guest;
  if (getpid() != 1) {
    report("this program is the init of a sandbox's VM, and runs nowhere else");
    return 2;
  }
  // Otherwise a flood of output returns the same pages to the kernel and faults them in again.
  mallopt(M_TRIM_THRESHOLD, 2 * 1024 * 1024);
  mallopt(M_MMAP_THRESHOLD, 512 * 1024);
  try {
    Descriptor disk = boot();
    Systemd systemd;
    EventLoop loop;
    std::unique_ptr<Transport> port;
    if (has_vsock()) {
      port = std::make_unique<VsockPort>(loop, airlock::protocol::vsock_port);
    } else {
      port = std::make_unique<SerialPort>(loop, airlock::protocol::serial_port_name);
    }
    Agent(loop, *port, std::move(disk), systemd).serve();
  } catch (const std::exception& error) {
    report(std::string("cannot boot: ") + error.what());
  }
  // This ends the VM. Merely returning would bury the reason under a kernel panic.
  tcdrain(STDERR_FILENO);
  reboot(RB_AUTOBOOT);
  return 1;
}
