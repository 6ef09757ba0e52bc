#pragma once

#include <map>

#include "base/clock.hpp"

namespace airlock::http {

/// Counts a server's WebSockets by group, to bound them and to close them at its end.
class OpenSockets {
 public:
  /// A socket counts until this is dropped.
  using Place = SharedGuard<OpenSockets>;

  explicit OpenSockets(const Runtime& runtime)
      : clock_(runtime.clock), state_(new State{Condition(runtime.io)}) {}

  /// Null if `group` has `places` sockets already.
  [[nodiscard]] Place admit(const std::string& group, std::size_t places);

  /// Returns once close_all() has been called.
  Task<void> closing();
  /// Tells the sockets to close, and waits briefly for them to do so.
  Task<void> close_all();

 private:
  struct State {
    Condition changed;
    std::map<std::string, std::size_t> counts;
    bool closing = false;
  };

  Clock& clock_;
  std::shared_ptr<State> state_;  // Places can outlive this at shutdown.
};

}  // namespace airlock::http
