#pragma once

#include <termios.h>

#include "events/session.hpp"

namespace airlock::cli {

/// The size of the terminal on standard input, or 80 by 24 if it does not know.
TerminalSize terminal_size();

/// While it exists, the terminal on standard input passes every byte on as it is.
class RawTerminal {
 public:
  RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();

 private:
  termios modes_{};
  int flags_;  // Waiting for input makes the terminal non-blocking for all who share it.
};

/// Finds ssh's escapes in what is typed: after Enter, `~.` leaves and `~~` is one tilde.
class EscapeFilter {
 public:
  /// Returns what is to be sent.
  std::string filter(std::string_view typed);
  [[nodiscard]] bool wants_to_leave() const { return leaving_; }

 private:
  bool at_line_start_ = true;
  bool holds_tilde_ = false;
  bool leaving_ = false;
};

}  // namespace airlock::cli
