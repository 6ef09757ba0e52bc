#include <unistd.h>

#include <csignal>

#include "cli/client/remote_command.hpp"
#include "cli/client/remote_terminal.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/client/sleep_notice.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/sandboxes/sandbox_tasks.hpp"

namespace airlock::cli {
namespace {

int start_and_join(const ExecOptions& options) {
  const bool takes_input = options.interactive && !options.detached;
  if (takes_input && options.terminal && isatty(STDIN_FILENO) == 0) {
    throw Failure(Errc::invalid_request, "the input is not a terminal; leave out -t");
  }
  Json request = command_request(options);
  if (options.terminal) ask_for_terminal(request, "pty");
  const Endpoint server = locate_server(options.data_dir);
  const std::string sandbox = resolve_sandbox(server, options.sandbox);

  std::optional<SleepNotice> notice(std::in_place, server, sandbox);
  RemoteCommand command(
      server, interruption(), sandbox, std::move(request),
      options.interactive ? RemoteCommand::Input::open : RemoteCommand::Input::closed);
  if (options.detached) {
    print_line(command.session());
    return 0;
  }
  if (takes_input && options.terminal) {
    notice.reset();  // The terminal has its own, which knows about raw mode.
    return join_terminal(server, sandbox, command.session());
  }
  // The sandbox outlives this process, so kill the command if nobody waits for it any more.
  try {
    const int status = command.pass_through();
    if (!command.late_session().empty()) {
      complain("processes still hold the command's output; for the rest, run `airlock logs " +
               sandbox + ' ' + command.late_session() + '`');
    }
    return status;
  } catch (const OutputClosed&) {
    command.kill();
    return signal_status_base + SIGPIPE;
  } catch (const Stopped&) {
    command.kill();
    throw;
  }
}

}  // namespace

int exec_in_sandbox(const ExecOptions& options) try {
  return start_and_join(options);
} catch (const Stopped&) {
  return interrupted_status();
} catch (const CannotStart& refusal) {
  complain(refusal.what());
  return refusal.exit_status();
} catch (const std::exception& exception) {
  complain(exception.what());
  return run_failed_status;
}

}  // namespace airlock::cli
