#include "cli/mcp/server.hpp"

#include "cli/client/operations.hpp"
#include "cli/commands/sandboxes/new_sandbox.hpp"
#include "cli/commands/server/temporary_server.hpp"
#include "cli/flags/network_flags.hpp"
#include "cli/mcp/connection.hpp"

namespace airlock::cli::mcp {
namespace {

int serve_connection(const RunOptions& options, std::function<Endpoint()> find_server) try {
  Connection(options, std::move(find_server)).serve();
  return 0;
} catch (const Stopped&) {
  return interrupted_status();
}

void delete_every_sandbox(const Endpoint& server) {
  ApiClient client(server, nullptr);
  std::vector<std::string> operations;
  for (const Json& sandbox : client.list("/v1/sandboxes")) {
    if (sandbox.at("state") == "deleting") continue;
    operations.push_back(begin_action(client, sandbox.at("id"), "delete"));
  }
  for (const std::string& operation : operations) await_success(client, operation);
}

}  // namespace

int serve(const RunOptions& options) {
  std::ignore = network_fields(options.network);  // Fail early on bad flags.
  std::ignore = interruption();
  if (configured_server(options)) {
    // Find the server for each call, since it may have restarted on other ports.
    return serve_connection(options, [&] { return locate_server(options.data_dir); });
  }
  const TemporaryServer own(options.host, options.egress);
  const int status = serve_connection(options, [&] { return own.endpoint(); });
  delete_every_sandbox(own.endpoint());
  return status;
}

}  // namespace airlock::cli::mcp
