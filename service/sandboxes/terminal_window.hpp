#pragma once

#include <list>

#include "base/async.hpp"
#include "events/session.hpp"

namespace airlock {

class SessionRequests;

/// One of the clients that show a terminal. The terminal has the size of the window that told its
/// size last, and that of the one before once this has gone.
class TerminalWindow {
 public:
  /// By session. The window that rules is the last.
  using Table = std::map<std::string, std::list<TerminalWindow*>>;

  TerminalWindow(const SessionRequests& sessions, Executor io, Cause cause, Session session);
  TerminalWindow(const TerminalWindow&) = delete;
  TerminalWindow& operator=(const TerminalWindow&) = delete;
  ~TerminalWindow();

  Task<void> resize(TerminalSize size);

 private:
  const SessionRequests& sessions_;
  Executor io_;
  Cause cause_;
  Session session_;
  std::optional<TerminalSize> size_;
};

}  // namespace airlock
