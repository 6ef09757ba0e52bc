#include "http/transport/open_sockets.hpp"

namespace airlock::http {
namespace {

constexpr std::chrono::seconds socket_close_timeout{2};

}  // namespace

OpenSockets::Place OpenSockets::admit(const std::string& group, std::size_t places) {
  std::size_t& count = state_->counts[group];
  if (count == places) return {};
  ++count;
  return Place([state = state_, group] {
    if (--state->counts[group] == 0) state->counts.erase(group);
    if (state->closing) state->changed.notify();
  });
}

Task<void> OpenSockets::closing() {
  return state_->changed.until([this] { return state_->closing; });
}

Task<void> OpenSockets::close_all() {
  state_->closing = true;
  state_->changed.notify();
  co_await clock_.finishes_within(socket_close_timeout,
                                  state_->changed.until([this] { return state_->counts.empty(); }));
}

}  // namespace airlock::http
