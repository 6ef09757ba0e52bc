#include <spdlog/spdlog.h>

#include "cli/commands.hpp"
#include "cli/server.hpp"
#include "cli/server_log.hpp"

namespace airlock::cli {

int execute(const ServeOptions& options) {
  const ServerLog log(options.log_format == "json");
  Server server(options, ServerRole::standalone);
  spdlog::info("listening on {} and {}; `airlock env` prints what clients need",
               server.endpoint().api_url, server.endpoint().data_plane_url);
  server.run();
  spdlog::info("stopped");
  return 0;
}

}  // namespace airlock::cli
