#include <unistd.h>

#include "cli/commands.hpp"
#include "cli/raw_terminal.hpp"
#include "cli/remote_command.hpp"
#include "cli/remote_terminal.hpp"
#include "cli/subcommand.hpp"
#include "cli/temporary_server.hpp"
#include "events/ids.hpp"

namespace airlock::cli {
namespace {

struct ShellOptions {
  std::string sandbox;
  std::string data_dir;
  std::string template_reference = "seed:latest";
  std::optional<std::string> user;
  std::optional<std::string> cwd;
  VmmSettings host;
  bool needs_server = false;
};

int open_shell(const Endpoint& server, const std::string& sandbox, const ShellOptions& options) {
  Json request{{"command", {"/bin/sh", "-c", R"(exec "${SHELL:-/bin/sh}" -l)"}},
               {"user", options.user},
               {"cwd", options.cwd}};
  if (isatty(STDIN_FILENO) == 0) return run_remote_command(server, sandbox, request);

  if (!server.data_plane_url.starts_with("http://")) {
    throw Failure(Errc::invalid_request,
                  "a terminal needs an http:// address for the server, such as an ssh tunnel's");
  }
  const TerminalSize size = terminal_size();
  request["size"] = {{"cols", size.columns}, {"rows", size.rows}};
  if (const char* kind = std::getenv("TERM")) request["env"] = {{"TERM", kind}};
  const Json session =
      ApiClient(server, &interruption())
          .call({"POST", "/v1/sandboxes/" + sandbox + "/terminal-sessions", request});
  return join_terminal(server, sandbox, session.at("id"));
}

std::optional<Endpoint> configured_server(const ShellOptions& options) {
  if (options.needs_server) return locate_server(options.data_dir);
  if (std::optional<Endpoint> named = server_from_environment()) return named;
  return options.data_dir.empty() ? std::nullopt : find_server(DataDirectory(options.data_dir));
}

int run_shell(const ShellOptions& options) try {
  std::ignore = interruption();
  if (!options.sandbox.empty()) {
    return open_shell(locate_server(options.data_dir), options.sandbox, options);
  }
  std::optional<TemporaryServer> own;
  std::optional<Endpoint> server = configured_server(options);
  if (!server) server = own.emplace(options.host).endpoint();
  const ScopedSandbox sandbox(*server, options.template_reference);
  return open_shell(*server, sandbox.running(), options);
} catch (const Stopped&) {
  return interrupted_status();
} catch (const std::exception& exception) {
  complain(exception.what());
  return run_failed_status;
}

}  // namespace

void add_shell_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<ShellOptions>();
  CLI::App& shell = *app.add_subcommand("shell", "Open a terminal in a sandbox");
  shell
      .add_option("sandbox", options->sandbox,
                  "Its id. With none, a new one is made, and deleted afterwards")
      ->type_name("ID")
      ->check([](const std::string& id) {
        return is_id(id, id_prefix::sandbox) ? "" : "must be sbx_ and a UUID";
      });
  shell.add_option("-t,--template", options->template_reference, "What a new sandbox is made from")
      ->type_name("NAME")
      ->envname("SPACE_TEMPLATE")
      ->capture_default_str();
  shell.add_option("-u,--user", options->user, "The guest account to log in as")->type_name("NAME");
  shell.add_option("--cwd", options->cwd, "The folder in the guest to start in")->type_name("DIR");
  add_data_dir(shell, options->data_dir, "Use the server that runs on this directory");
  add_host_options(shell, options->host);
  shell.footer(
      "It reconnects by itself. To leave a shell that hangs, type Enter, ~ and a full stop.\n"
      "The exit status is the shell's, or 125 if Airlock failed.");
  shell.callback([options, &shell, &chosen] {
    options->needs_server = shell.count("--data-dir") > 0;
    chosen = [options] { return run_shell(*options); };
  });
}

}  // namespace airlock::cli
