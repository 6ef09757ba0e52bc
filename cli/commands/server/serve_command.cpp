#include <spdlog/spdlog.h>
#include <sysexits.h>

#include "cli/commands/commands.hpp"
#include "cluster/wrong_settings.hpp"
#include "server/cluster_node.hpp"
#include "server/server.hpp"
#include "server/server_log.hpp"
#include "server/service_manager.hpp"

namespace airlock::cli {
namespace {

Server::Ending run_server(const ServeOptions& options) {
  Server server(options, ServerRole::standalone);
  spdlog::info("listening on {} and {}; `airlock env` prints what clients need",
               server.endpoint().api_url, server.endpoint().data_plane_url);
  for (const std::string& address : {options.listen, options.data_listen}) {
    if (address.starts_with("0.0.0.0:") || address.starts_with("[::]:"))
      spdlog::info("{} is open on every address of this host", address);
  }
  tell_service_manager("READY=1");
  return server.run();
}

}  // namespace

int execute(const ServeOptions& options) try {
  const ServerLog log(options.log_format == "json");
  const std::optional<ClusterSettings> cluster = cluster_settings(options);
  if (!cluster || agree_with_cluster(*cluster, DataDirectory(options.data_dir))) {
    while (run_server(options) == Server::Ending::expelled) spdlog::info("joining again");
  }
  spdlog::info("stopped");
  return 0;
} catch (const Failure& failure) {
  const std::string reason = reason_from(failure.error(), "").code;
  std::string advice = failure.error().message;
  if (reason == "isolation_unavailable") {
    advice += ". To serve only code that you trust without it, set require-isolation = false";
  } else if (reason != cluster::wrong_settings_reason) {
    throw;
  }
  // A distinct exit status, so that systemd does not restart the server.
  complain(advice);
  tell_service_manager("STATUS=" + advice);
  return EX_CONFIG;
}

}  // namespace airlock::cli
