#include "cli/commands/sandboxes/new_sandbox.hpp"

#include "cli/client/operations.hpp"
#include "cli/commands/server/temporary_server.hpp"
#include "cli/flags/network_flags.hpp"
#include "cli/terminal/progress.hpp"

namespace airlock::cli {

std::optional<Endpoint> configured_server(const RunOptions& options) {
  // A temporary server would have no secrets, no volumes, and no other tenant.
  if (options.needs_server || !acting_tenant().empty() || !options.network.secrets.empty() ||
      !options.volumes.is_null())
    return locate_server(options.data_dir);
  if (std::optional<Endpoint> named = server_from_environment()) return named;
  return options.data_dir.empty() ? std::nullopt : find_server(DataDirectory(options.data_dir));
}

// Checks the sandbox itself, since a server that was already running has its own settings.
void require_isolation(const Endpoint& server, const std::string& id) {
  const Json sandbox = ApiClient(server, &interruption()).call({"GET", "/v1/sandboxes/" + id});
  if (sandbox.at("accel") == "kvm" && sandbox.at("isolation").at("level") == "full") return;
  throw Failure(Errc::failed_precondition,
                "--require-isolation needs KVM and the full jail, and the server lacks one");
}

int in_new_sandbox(const RunOptions& options,
                   const std::function<int(const Endpoint&, const std::string& sandbox)>& work) {
  Json request = network_fields(options.network);
  request["template"] = options.template_reference;
  request.update(size_fields(options.size));
  if (!options.volumes.is_null()) request["volumes"] = options.volumes;
  std::ignore = interruption();
  std::optional<TemporaryServer> own;
  std::optional<Endpoint> server = configured_server(options);
  if (!server) server = own.emplace(options.host, options.egress).endpoint();

  const ScopedSandbox sandbox(*server, request);
  const std::string id = with_progress("Creating a sandbox", [&] { return sandbox.running(); });
  if (options.host.requires_isolation) require_isolation(*server, id);
  return work(*server, id);
}

}  // namespace airlock::cli
