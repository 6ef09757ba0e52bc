#include <spdlog/spdlog.h>
#include <sysexits.h>

#include "cli/commands.hpp"
#include "cli/server.hpp"
#include "cli/server_log.hpp"
#include "cli/service_manager.hpp"

namespace airlock::cli {

int execute(const ServeOptions& options) try {
  const ServerLog log(options.log_format == "json");
  Server server(options, ServerRole::standalone);
  spdlog::info("listening on {} and {}; `airlock env` prints what clients need",
               server.endpoint().api_url, server.endpoint().data_plane_url);
  tell_service_manager("READY=1");
  server.run();
  spdlog::info("stopped");
  return 0;
} catch (const Failure& failure) {
  if (reason_from(failure.error(), "").code != "isolation_unavailable") throw;
  // A status of its own, so that systemd does not try again.
  const std::string advice = failure.error().message +
                             ". To serve only code that you trust without it, set "
                             "require-isolation = false";
  complain(advice);
  tell_service_manager("STATUS=" + advice);
  return EX_CONFIG;
}

}  // namespace airlock::cli
