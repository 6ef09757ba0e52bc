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
  bool deletes_snapshots = false;
  bool json = false;
};

/// Names the steps and snapshots that may still hold the text, or deletes them.
void deal_with_images(ApiClient& client, const Json& images, bool deletes) {
  for (const Json& image : images) {
    const std::string sandbox = image.at("sandbox_id");
    const std::string id = image.at("snapshot_id");
    if (deletes) client.call({"DELETE", sandbox_path(sandbox) + "/snapshots/" + id});
    const std::string name = image.at("step").is_null() ? id : "step " + image["step"].dump();
    complain(name + " of " + short_id(sandbox) + (deletes ? " is deleted" : " may hold the text"));
  }
  if (!deletes && !images.empty()) complain("to delete them, repeat this with --delete-snapshots");
}

int redact(const RedactOptions& options) {
  const bool is_source = options.session == "files" || options.session == "system";
  if (!is_source && !is_session_id(options.session)) {
    throw Failure(Errc::invalid_request,
                  "a session's id is proc_ or term_ and a UUID; or name files or system");
  }
  ApiClient client(locate_server(options.data_dir), nullptr);
  const std::string sandbox =
      SandboxNames(client, SandboxNames::Among::deleted_too).resolve(options.sandbox);
  const Json answer =
      is_source
          ? client.call(
                {"POST", sandbox_path(sandbox) + "/record:redact", {{"source", options.session}}})
          : client.call(
                {"POST", sandbox_path(sandbox) + "/sessions/" + options.session + ":redact"});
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
  deal_with_images(client, answer.at("snapshots"), options.deletes_snapshots);
  return status;
}

}  // namespace

void add_redact_command(CLI::App& app, Action& chosen) {
  ClientCommand<RedactOptions> command(app, chosen, "redact",
                                       "Erase a command's text and output for good", redact);
  command.add_sandbox()->required();
  command
      .add("session", "ID", command.options->session,
           "The command's id, as `airlock log` shows it, or the record's files or system")
      ->required();
  command.app.add_flag("--delete-snapshots", command.options->deletes_snapshots,
                       "Also delete the steps and snapshots that may hold the text");
  command.add_json();
}

}  // namespace airlock::cli
