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
  ~ToolProcess() { end(); }

  /// Does what dropping it does, but keeps the notice and the result.
  void end();

  void on_news(std::function<void()> handler) { on_news_ = std::move(handler); }
  const std::optional<nlohmann::json>& notice() const { return notice_; }
  /// As a result frame has it.
  const std::optional<nlohmann::json>& result() const { return result_; }
  /// Whether it has ended, and not with a refusal that left everything as it was.
  bool may_have_changed() const { return may_have_changed_; }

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
  bool may_have_changed_ = false;
};

/// For a child of a tool that is to outlive it: lets go of all that leads to the agent.
void detach_from_tool();

}  // namespace airlock::guest
