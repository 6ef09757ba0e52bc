#include "cli/terminal/raw_terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/files.hpp"

namespace airlock::cli {

TerminalSize terminal_size() {
  winsize size{};
  if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) {
    return {80, 24};
  }
  return {size.ws_col, size.ws_row};
}

RawTerminal::RawTerminal() : flags_(fcntl(STDIN_FILENO, F_GETFL)) {
  if (tcgetattr(STDIN_FILENO, &modes_) != 0) throw_system_failure("read the terminal's modes");
  termios raw = modes_;
  cfmakeraw(&raw);
  if (tcsetattr(STDIN_FILENO, TCSANOW, &raw) != 0) throw_system_failure("set the terminal's modes");
}

RawTerminal::~RawTerminal() {
  tcsetattr(STDIN_FILENO, TCSANOW, &modes_);
  fcntl(STDIN_FILENO, F_SETFL, flags_);
}

std::string EscapeFilter::filter(std::string_view typed) {
  std::string passed;
  for (const char key : typed) {
    if (std::exchange(holds_tilde_, false)) {
      leaving_ = key == '.';
      if (leaving_) break;
      if (key != '~') passed += '~';
    } else if (at_line_start_ && key == '~') {
      holds_tilde_ = true;
      continue;
    }
    passed += key;
    at_line_start_ = key == '\r' || key == '\n';
  }
  return passed;
}

}  // namespace airlock::cli
