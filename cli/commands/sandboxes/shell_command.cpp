#include <unistd.h>

#include "cli/client/remote_command.hpp"
#include "cli/client/remote_terminal.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/sandboxes/new_sandbox.hpp"
#include "cli/flags/subcommand.hpp"

namespace airlock::cli {
namespace {

struct ShellOptions : RunOptions {
  std::string sandbox;
};

int open_shell(const Endpoint& server, const std::string& sandbox, const ShellOptions& options) {
  Json request{{"command", {"/bin/sh", "-c", R"(exec "${SHELL:-/bin/sh}" -l)"}},
               {"user", options.user},
               {"cwd", options.cwd}};
  if (isatty(STDIN_FILENO) == 0) return run_remote_command(server, sandbox, request);

  ask_for_terminal(request, "size");
  const Json session =
      ApiClient(server, &interruption())
          .call({"POST", "/v1/sandboxes/" + sandbox + "/terminal-sessions", request});
  return join_terminal(server, sandbox, session.at("id"));
}

int run_shell(const ShellOptions& options) try {
  if (options.sandbox.empty()) {
    return in_new_sandbox(options, [&](const Endpoint& server, const std::string& sandbox) {
      return open_shell(server, sandbox, options);
    });
  }
  const Endpoint server = locate_server(options.data_dir);
  const std::string sandbox = resolve_sandbox(server, options.sandbox);
  if (options.host.requires_isolation) require_isolation(server, sandbox);
  return open_shell(server, sandbox, options);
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
                  "Its name or id. With none, a new one is made, and deleted afterwards")
      ->type_name("SANDBOX")
      ->check([](const std::string& reference) { return reference.empty() ? "is empty" : ""; });
  add_run_options(shell, *options);
  add_size_flags(shell, options->size);
  shell.footer(
      "It reconnects by itself. To leave a shell that hangs, type Enter, ~ and a full stop.\n"
      "The exit status is the shell's, or 125 if Airlock failed.");
  shell.callback([options, &shell, &chosen] {
    // SPACE_TEMPLATE counts as the flag, but may be set for the sake of other commands.
    const char* usual = std::getenv("SPACE_TEMPLATE");
    const bool names_template =
        shell.count("--template") > 0 && (usual == nullptr || options->template_reference != usual);
    if (!options->sandbox.empty() &&
        (names_template || options->size != SizeFlags{} || options->network != NetworkFlags{})) {
      throw CLI::ValidationError(
          "a size, --template, --internet, --allow and --secret are for a new sandbox");
    }
    options->needs_server = shell.count("--data-dir") > 0;
    chosen = [options] { return run_shell(*options); };
  });
}

}  // namespace airlock::cli
