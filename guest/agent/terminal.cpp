#include "guest/agent/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <cstdlib>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {

Terminal::Terminal(const Account& owner, int columns, int rows)
    : outer_(open_file("/dev/pts/ptmx", O_RDWR)) {
  check(unlockpt(outer_.number()), "unlock a terminal");
  inner_ = Descriptor(
      check(ioctl(outer_.number(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal"));
  check(fchown(inner_.number(), owner.user, static_cast<gid_t>(-1)), "hand a terminal over");
  termios modes{};
  check(tcgetattr(inner_.number(), &modes), "read a terminal's modes");
  modes.c_iflag |= IUTF8;  // So that backspace erases a whole character.
  check(tcsetattr(inner_.number(), TCSANOW, &modes), "set a terminal's modes");
  resize(columns, rows);
}

Descriptor Terminal::outer_end() const {
  return Descriptor(check(fcntl(outer_.number(), F_DUPFD_CLOEXEC, 0), "share a terminal"));
}

void Terminal::resize(int columns, int rows) {
  if (columns < 1 || columns > UINT16_MAX || rows < 1 || rows > UINT16_MAX) {
    throw Refused("invalid", "a terminal has 1 to 65535 columns and rows");
  }
  const winsize size{.ws_row = static_cast<unsigned short>(rows),
                     .ws_col = static_cast<unsigned short>(columns)};
  check(ioctl(outer_.number(), TIOCSWINSZ, &size), "resize a terminal");
}

}  // namespace airlock::guest
