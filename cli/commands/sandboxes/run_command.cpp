#include "cli/client/remote_command.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/sandboxes/new_sandbox.hpp"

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
