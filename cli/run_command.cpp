#include "cli/commands.hpp"
#include "cli/new_sandbox.hpp"
#include "cli/remote_command.hpp"

namespace airlock::cli {

int execute(const RunOptions& options) try {
  const Json command = command_request(options);
  return in_new_sandbox(options, [&](const Endpoint& server, const std::string& sandbox) {
    return run_remote_command(server, sandbox, command);
  });
} catch (const Stopped&) {
  return interrupted_status();
}

}  // namespace airlock::cli
