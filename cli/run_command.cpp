#include "cli/commands.hpp"
#include "cli/network_flags.hpp"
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

// The server may be someone else's, with settings of its own.
void require_isolation(const Endpoint& server, const std::string& id) {
  const Json sandbox = ApiClient(server, &interruption()).call({"GET", "/v1/sandboxes/" + id});
  if (sandbox.at("accel") == "kvm" && sandbox.at("isolation").at("level") == "full") return;
  throw Failure(Errc::failed_precondition,
                "--require-isolation needs KVM and the full jail, and the server lacks one");
}

}  // namespace

int execute(const RunOptions& options) try {
  const Json command = command_request(options);
  const Json policy = policy_from_flags(options.internet, options.allow);
  std::ignore = interruption();
  std::optional<TemporaryServer> own;
  std::optional<Endpoint> server = configured_server(options);
  if (!server) server = own.emplace(options.host, options.egress).endpoint();

  const ScopedSandbox sandbox(*server, options.template_reference, policy);
  if (options.host.requires_isolation) require_isolation(*server, sandbox.running());
  return run_remote_command(*server, sandbox.running(), command);
} catch (const Stopped&) {
  return interrupted_status();
}

}  // namespace airlock::cli
