#include "cli/commands.hpp"
#include "cli/remote_command.hpp"
#include "cli/temporary_server.hpp"

namespace airlock::cli {
namespace {

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

std::optional<Endpoint> configured_server(const RunOptions& options) {
  if (options.needs_server) return locate_server(options.data_dir);
  if (std::optional<Endpoint> named = server_from_environment()) return named;
  return options.data_dir.empty() ? std::nullopt : find_server(DataDirectory(options.data_dir));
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
  std::ignore = interruption();
  std::optional<TemporaryServer> own;
  std::optional<Endpoint> server = configured_server(options);
  if (!server) server = own.emplace(options.host).endpoint();

  const ScopedSandbox sandbox(*server, options.template_reference);
  return run_remote_command(*server, sandbox.running(), command);
} catch (const Stopped&) {
  return interrupted_status();
}

}  // namespace airlock::cli
