#pragma once

#include "guest/agent/cgroups.hpp"
#include "guest/agent/tools/tool.hpp"

namespace airlock::guest {

/// A copy of the agent that runs one tool as one user. It may block or run out of memory and harm
/// nothing else. Dropping this ends it with SIGTERM, which it may catch to remove unfinished work.
class ToolProcess {
 public:
  /// The tool gets the other end of `socket`, which this sets. Throws Refused.
  ToolProcess(EventLoop& loop, Cgroups& cgroups, const Descriptor& disk,
              const nlohmann::json& request, Descriptor& socket);
  ToolProcess(const ToolProcess&) = delete;
  ToolProcess& operator=(const ToolProcess&) = delete;
  ~ToolProcess();

  void on_news(std::function<void()> handler) { on_news_ = std::move(handler); }
  const std::optional<nlohmann::json>& notice() const { return notice_; }
  /// As a result frame has it.
  const std::optional<nlohmann::json>& result() const { return result_; }

 private:
  void read_reports();

  Cgroups& cgroups_;
  std::unique_ptr<Cgroup> cgroup_;
  Descriptor handle_;
  Descriptor reports_;
  std::optional<Watch> watch_;
  std::function<void()> on_news_;
  std::optional<nlohmann::json> notice_;
  std::optional<nlohmann::json> result_;
};

/// For a child of a tool that is to outlive it: lets go of all that leads to the agent.
void detach_from_tool();

}  // namespace airlock::guest
