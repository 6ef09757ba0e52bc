#include "cli/commands.hpp"
#include "cli/new_sandbox.hpp"
#include "cli/remote_command.hpp"

namespace airlock::cli {
namespace {

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

Json command_request(const RunOptions& options) {
  Json env = Json::object();
  for (const std::string& setting : options.env) {
    const std::size_t equals = setting.find('=');
    // A name alone passes this process's value on, which keeps a secret off the command line.
    const auto value = equals == std::string::npos ? variable(setting) : setting.substr(equals + 1);
    if (!value) throw Failure(Errc::invalid_request, "--env " + setting + ": it is not set here");
    env[setting.substr(0, equals)] = *value;
  }
  Json request{{"command", options.argv},
               {"env", env},
               {"user", options.user},
               {"cwd", options.cwd},
               {"timeout", options.timeout}};
  try {
    std::ignore = request.dump();
  } catch (const Json::type_error&) {
    throw Failure(Errc::invalid_request, "the command and its variables must be valid UTF-8");
  }
  return request;
}

}  // namespace

int execute(const RunOptions& options) try {
  const Json command = command_request(options);
  return in_new_sandbox(options, [&](const Endpoint& server, const std::string& sandbox) {
    return run_remote_command(server, sandbox, command);
  });
} catch (const Stopped&) {
  return interrupted_status();
}

}  // namespace airlock::cli
