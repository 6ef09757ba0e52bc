#include "service/sandboxes/terminal_window.hpp"

#include "service/sandboxes/session_requests.hpp"

namespace airlock {

TerminalWindow::TerminalWindow(const SessionRequests& sessions, Executor io, Cause cause,
                               Session session)
    : sessions_(sessions),
      io_(std::move(io)),
      cause_(std::move(cause)),
      session_(std::move(session)),
      size_(session_.terminal_size()) {
  sessions_.windows()[session_.id].push_front(this);
}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only when memory has run out.
TerminalWindow::~TerminalWindow() {
  const auto entry = sessions_.windows().find(session_.id);
  std::list<TerminalWindow*>& windows = entry->second;
  const bool has_ruled = windows.back() == this;
  windows.remove(this);
  if (windows.empty()) {
    sessions_.windows().erase(entry);
  } else if (const TerminalWindow& heir = *windows.back(); has_ruled && heir.size_ != size_) {
    spawn(io_, discard(error_from(sessions_.set_size(heir.cause_, session_, *heir.size_))));
  }
}

Task<void> TerminalWindow::resize(TerminalSize size) {
  if (size_) {
    size_ = size;
    std::list<TerminalWindow*>& windows = sessions_.windows().at(session_.id);
    windows.splice(windows.end(), windows, std::ranges::find(windows, this));
  }
  return sessions_.resize(cause_, session_, size);
}

}  // namespace airlock
