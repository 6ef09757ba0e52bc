#pragma once

#include <thread>

#include "cli/endpoint.hpp"
#include "cli/stop_signal.hpp"

namespace airlock::cli {

/// For as long as it lives, says on standard error when a sandbox that the user waits for is paused
/// or suspended, and when it runs again.
class SleepNotice {
 public:
  enum class Screen { plain, raw };

  SleepNotice(const Endpoint& server, const std::string& sandbox, Screen screen = Screen::plain);
  ~SleepNotice() { stop_.raise(); }

 private:
  void watch(const Endpoint& server, const std::string& sandbox) const;
  void say(const std::string& message) const;

  Screen screen_;
  StopSignal stop_;
  std::jthread thread_;
};

}  // namespace airlock::cli
