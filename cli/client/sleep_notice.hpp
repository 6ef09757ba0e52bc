#pragma once

#include <functional>
#include <thread>

#include "cli/terminal/stop_signal.hpp"
#include "server/endpoint.hpp"

namespace airlock::cli {

/// For as long as it lives, says when a sandbox that the user waits for is paused or suspended, and
/// when it runs again.
class SleepNotice {
 public:
  enum class Screen { plain, raw };
  /// These are called on a thread of the notice's own.
  struct Listener {
    std::function<void(const std::string&)> say;
    std::function<void()> while_asleep;  ///< Every two seconds. It may be empty.
  };

  /// Prints the notices to standard error.
  SleepNotice(const Endpoint& server, const std::string& sandbox, Screen screen = Screen::plain);
  SleepNotice(const Endpoint& server, const std::string& sandbox, Listener listener);
  ~SleepNotice() { stop_.raise(); }

 private:
  void watch(const Endpoint& server, const std::string& sandbox) const;

  Listener listener_;
  StopSignal stop_;
  std::jthread thread_;
};

}  // namespace airlock::cli
