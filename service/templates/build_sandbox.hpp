#pragma once

#include "base/usage.hpp"
#include "service/request_context.hpp"
#include "service/templates/build_log.hpp"
#include "vmm-adapter/link/guest.hpp"

namespace airlock {

/// The sandbox in which one build's steps run. It belongs to a tenant that no client can be.
class BuildSandbox {
 public:
  BuildSandbox(const RequestContext& context, std::string build);

  /// Deletes the sandboxes of `build`, or of all builds, and waits up to `timeout` for each. Their
  /// output goes too, since nobody could erase it, and the build's log has it masked.
  static Task<void> delete_all(RequestContext context, std::optional<std::string> build,
                               Duration timeout);

  Task<void> start(SandboxSpec spec);
  [[nodiscard]] bool has_started() const { return !id_.empty(); }

  /// Runs a step's command and copies its output to `log`. Throws if it fails, and then names the
  /// last host that the network policy denied during the step, if there was one.
  Task<void> run(CommandSpec command, Environment env, BuildLog& log,
                 LogLevel level = LogLevel::info);

  /// Runs one of the agent's image tools as root, with the file `input` if there is one.
  Task<void> call_tool(Json request, std::optional<Path> input = {});

  /// Ends all processes, and writes what has changed since the last call as an OCI layer.
  Task<void> export_changes(Path archive);

 private:
  Task<std::shared_ptr<Guest>> guest();
  [[nodiscard]] Traffic traffic() const;

  RequestContext context_;
  Caller caller_;
  std::string authority_;  ///< The gateway's, if it intercepts. No layer may keep it.
  std::string id_;
};

}  // namespace airlock
