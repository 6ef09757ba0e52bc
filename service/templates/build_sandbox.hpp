#pragma once

#include "base/usage.hpp"
#include "service/request_context.hpp"
#include "service/templates/build_log.hpp"
#include "vmm-adapter/link/guest.hpp"

namespace airlock {

/// A sandbox that a build uses. It belongs to a tenant that no client can be.
class BuildSandbox {
 public:
  /// What makes a program in the sandbox use the build's secrets.
  struct Grant {
    Environment placeholders;
    Environment trust;      ///< The variables that name files of certificates.
    std::string authority;  ///< The gateway's, if it intercepts. No layer may keep it.
  };

  BuildSandbox(const RequestContext& context, std::string tenant, std::string build);

  static Task<std::vector<Sandbox>> list_all(RequestContext context);
  /// Waits up to `timeout` for each. Their output goes too, since nobody could erase it, and the
  /// build's log has it masked.
  static Task<void> delete_all(RequestContext context, std::function<bool(const Sandbox&)> which,
                               Duration timeout);

  /// Unless `spec` has a name, it gets the build's id.
  Task<void> create(SandboxSpec spec);
  /// Takes over a sandbox that has stopped, and boots it.
  Task<void> restart(std::string id, SandboxUpdated changes);
  Task<void> stop();
  Task<void> remove();
  [[nodiscard]] const std::string& id() const { return id_; }

  /// See GatewayConfig::operators_registries.
  void open_network_to(std::vector<Destination> registries) const;
  Task<Grant> grant();

  /// If `work` fails, its error names the last host that the network policy denied meanwhile.
  Task<void> explaining_denials(Task<void> work, std::string advice = {}) const;

  /// Runs a step's command and copies its output to `log`. Throws if it fails.
  Task<void> run(CommandSpec command, Environment env, BuildLog& log,
                 LogLevel level = LogLevel::info);

  /// Starts one of the agent's image tools as root.
  Task<std::unique_ptr<GuestPipe>> open_tool(Json request);
  /// Runs such a tool, with the file `input` if there is one.
  Task<void> call_tool(Json request, std::optional<Path> input = {});

  /// Ends all processes, and writes what has changed since the tool `note_root`, or since the last
  /// call, as an OCI layer.
  Task<void> export_changes(Path archive);

 private:
  Task<void> carry_out(OperationKind kind);
  Task<void> run_command(CommandSpec command, Environment env, BuildLog& log, LogLevel level);
  [[nodiscard]] std::string authority() const;
  [[nodiscard]] Traffic traffic() const;

  RequestContext context_;
  std::string tenant_;
  Caller caller_;
  std::string id_;
};

Task<void> send_whole_file(Runtime runtime, Path file, ByteStream& to);

}  // namespace airlock
