#pragma once

#include <atomic>
#include <chrono>

#include "cli/client/sleep_notice.hpp"
#include "cli/mcp/tool.hpp"

namespace airlock::cli::mcp {

/// Reports a paused or suspended sandbox as the call's progress. If it is still so after `timeout`,
/// the call's waits throw Stopped: an assistant that waits for a result cannot wake the sandbox.
class SleepLimit {
 public:
  SleepLimit(const ToolCall& call, const std::string& sandbox, std::chrono::seconds timeout)
      : deadline_(std::chrono::steady_clock::now() + timeout),
        notice_(call.server, sandbox,
                SleepNotice::Listener{call.report_progress, [this, &call] { enforce(call); }}) {}

  [[nodiscard]] bool is_exceeded() const { return is_exceeded_; }

 private:
  void enforce(const ToolCall& call) {
    if (std::chrono::steady_clock::now() < deadline_) return;
    is_exceeded_ = true;
    call.cancellation.raise();
  }

  std::chrono::steady_clock::time_point deadline_;
  std::atomic<bool> is_exceeded_ = false;
  SleepNotice notice_;
};

}  // namespace airlock::cli::mcp
