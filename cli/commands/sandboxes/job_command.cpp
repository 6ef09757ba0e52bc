#include "cli/client/operations.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/flags/api_subcommand.hpp"
#include "cli/flags/client_command.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"
#include "events/session.hpp"
#include "replay-tools/summary.hpp"

namespace airlock::cli {
namespace {

struct JobOptions {
  std::string data_dir;
  std::string sandbox;
  std::vector<std::string> sessions;
  std::optional<int> signal;
  bool as_json = false;
};

std::string processes_path(ApiClient& client, const JobOptions& options) {
  return sandbox_path(SandboxNames(client).resolve(options.sandbox)) + "/processes";
}

void list_jobs(ApiClient& client, const JobOptions& options) {
  const std::vector<Json> processes = client.list(processes_path(client, options));
  std::vector<TableRow> rows{{"SESSION", "PID", "COMMAND"}};
  for (const Json& process : processes) {
    rows.push_back({process.at("process_id"), process.at("pid").dump(),
                    replay::command_line(process.at("command").get<std::vector<std::string>>())});
  }
  options.as_json ? print_json(processes) : print_table(std::move(rows));
}

void kill_jobs(ApiClient& client, const JobOptions& options) {
  const std::string path = processes_path(client, options);
  for (const std::string& session : options.sessions) {
    const std::string process = (path + '/').append(session);
    client.call(options.signal
                    ? ApiRequest{"POST", process + ":signal", {{"signal", options.signal}}}
                    : ApiRequest{"POST", process + ":kill"});
    if (!options.as_json) print_line(session);
  }
  if (options.as_json) print_json(options.sessions);
}

}  // namespace

void add_job_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<JobOptions>();
  CLI::App& group = *app.add_subcommand("job", "List and kill the commands that run in a sandbox");
  const auto add = [&](const char* name, const char* help, auto work) -> CLI::App& {
    CLI::App& command = add_api_subcommand(group, chosen, options, name, help, work);
    command.add_option("sandbox", options->sandbox, sandbox_help)->type_name("SANDBOX")->required();
    return command;
  };
  add("ls", "List the commands that run, such as those of `exec -d`", list_jobs).alias("list");
  CLI::App& kill = add("kill", "Kill commands, with their descendants", kill_jobs);
  kill.add_option("session", options->sessions, "As `exec -d` and `job ls` print it")
      ->type_name("ID")
      ->required()
      ->check(
          [](const std::string& id) { return is_session_id(id) ? "" : "is not a session's id"; });
  kill.add_option("-s,--signal", options->signal, "Send this to the main process instead")
      ->type_name("NUMBER");
}

}  // namespace airlock::cli
