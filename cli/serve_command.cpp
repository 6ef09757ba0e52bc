#include <spdlog/spdlog.h>

#include "cli/commands.hpp"
#include "cli/server.hpp"

namespace airlock::cli {

int execute(const ServeOptions& options) {
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  Server server(options, ServerRole::standalone);
  spdlog::info("listening on {} and {}; `airlock env` prints what clients need",
               server.endpoint().api_url, server.endpoint().data_plane_url);
  server.run();
  spdlog::info("stopped");
  return 0;
}

}  // namespace airlock::cli
