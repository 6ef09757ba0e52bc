#pragma once

#include "guest/agent/cgroups.hpp"
#include "guest/agent/tools/tool.hpp"

namespace airlock::guest {

/// A fork of the agent that runs one tool as one user, so that blocking or running out of memory
/// harms nothing else. Dropping this sends SIGTERM, which the tool may catch to clean up.
class ToolProcess {
 public:
  /// Starts the tool, and sets `socket` to the agent's end of its byte stream. Throws Refused.
  ToolProcess(EventLoop& loop, Cgroups& cgroups, const Descriptor& disk,
              const nlohmann::json& request, Descriptor& socket);
  ToolProcess(const ToolProcess&) = delete;
  ToolProcess& operator=(const ToolProcess&) = delete;
  ~ToolProcess() { end(); }

  /// Sends SIGTERM, as the destructor does, but keeps the notice and the result.
  void end();

  void on_report(std::function<void()> handler) { on_report_ = std::move(handler); }
  const std::optional<nlohmann::json>& notice() const { return notice_; }
  /// The JSON for the result frame, once the tool has ended.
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
  std::function<void()> on_report_;
  std::optional<nlohmann::json> notice_;
  std::optional<nlohmann::json> result_;
  bool may_have_changed_ = false;
};

/// For a tool's child that must outlive the tool: closes its descriptors to the agent.
void detach_from_tool();

}  // namespace airlock::guest
