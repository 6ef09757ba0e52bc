#include "cli/client/operations.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/flags/client_command.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"
#include "events/session.hpp"

namespace airlock::cli {
namespace {

struct RedactOptions {
  std::string data_dir;
  std::string sandbox;
  std::string session;
  bool json = false;
};

int redact(const RedactOptions& options) {
  if (!is_session_id(options.session)) {
    throw Failure(Errc::invalid_request, "a session's id is proc_ or term_ and a UUID");
  }
  ApiClient client(locate_server(options.data_dir), nullptr);
  const std::string sandbox =
      SandboxNames(client, SandboxNames::Among::deleted_too).resolve(options.sandbox);
  const Json answer =
      client.call({"POST", sandbox_path(sandbox) + "/sessions/" + options.session + ":redact"});
  if (options.json) print_json(answer);
  int status = 0;
  for (const Json& done : answer.at("sessions")) {
    const std::string id = done.at("session_id");
    if (!options.json) print_line(id);
    if (done.at("text_erased")) continue;
    complain("the output of " + id +
             " is erased, but its command line is inside events in the format of Airlock 0.1.0; "
             "those go only with the sandbox's whole history, by --keep-history");
    status = 1;
  }
  return status;
}

}  // namespace

void add_redact_command(CLI::App& app, Action& chosen) {
  ClientCommand<RedactOptions> command(app, chosen, "redact",
                                       "Erase a command's text and output for good", redact);
  command.add_sandbox()->required();
  command
      .add("session", "ID", command.options->session, "The command's id, as `airlock log` shows it")
      ->required();
  command.add_json();
}

}  // namespace airlock::cli
