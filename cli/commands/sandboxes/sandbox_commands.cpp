#include "cli/commands/sandboxes/port_forward.hpp"
#include "cli/flags/client_command.hpp"
#include "cli/mcp/server.hpp"

namespace airlock::cli {
namespace {

void add_create(CLI::App& app, Action& chosen) {
  ClientCommand<CreateOptions> create(app, chosen, "create", "Start a sandbox, and print its id",
                                      create_sandbox);
  CreateOptions& options = *create.options;
  create.add("--name", "NAME", options.name, "A name for other commands to use; it must be free");
  CLI::Option* from = create.add("template,-t,--template", "NAME", options.template_reference,
                                 "What it is made from; by default $SPACE_TEMPLATE, or seed");
  CLI::Option* snapshot =
      create.add("--snapshot", "ID", options.snapshot, "Make it from a snapshot")->excludes(from);
  create.app
      .add_flag("--disk-only", options.disk_only, "Boot the snapshot's disk, without its memory")
      ->needs(snapshot);
  create.add("-e,--env", "NAME=VALUE", options.env,
             "Set a variable for all commands, or pass yours on with NAME alone; repeatable");
  create.add("-l,--label", "KEY=VALUE", options.labels, "Add to its metadata; repeatable");
  create.app.add_flag("--keep-labels", options.keeps_labels, "Give it the snapshot's labels too")
      ->needs(snapshot);
  create.app
      .add_flag("--keep-network", options.keeps_network, "Give it the snapshot's network policy")
      ->needs(snapshot);
  add_size_flags(create.app, options.size);
  add_volume_flag(create.app, options.volumes);
  create.app
      .add_flag_callback(
          "--no-volumes", [&options] { options.volumes = Json::array(); },
          "Leave out the snapshot's volumes")
      ->needs(snapshot)
      ->excludes("--volume");
  create.add("--lifetime", "DURATION", options.lifetime,
             "Delete it after this long, such as 2h, whatever it is doing");
  create.add("--idle-timeout", "DURATION", options.idle_timeout,
             "Suspend it after this long unused and idle, such as 5m, and wake it on use");
  create.app.add_flag("--steps,!--no-steps", options.steps,
                      "Keep a step after each command, for `rewind`; by default as the template or "
                      "the tenant says");
  create.app.add_flag("--no-record", options.has_no_record,
                      "Keep no record of its programs, paths and input");
  create.app.add_flag("--wake-after-loss", options.wakes_after_loss,
                      "If its host is lost, go on from its last upload without being asked");
  add_network_flags(create.app, options.network);
  create.add_json();
  create.app.footer("Example: airlock create --name web -m 1g --allow pypi.org");
}

void add_listings(CLI::App& app, Action& chosen) {
  ClientCommand<ListOptions> list(app, chosen, "ls", "List sandboxes", list_sandboxes);
  list.app.alias("ps");
  list.app.add_flag("-a,--all", list.options->all, "Also those that have stopped or failed");
  list.app.add_flag("--deleted", list.options->deleted, "All, and also those that were deleted");
  CLI::Option* quiet = list.app.add_flag("-q,--quiet", list.options->quiet, "Print only whole ids");
  list.app.add_flag("--no-trunc", list.options->whole_ids, "Show whole ids in the table");
  add_filter_flags(list.app, list.options->filter);
  list.add_json()->excludes(quiet);

  ClientCommand<Selection> inspect(app, chosen, "inspect", "Describe sandboxes in JSON",
                                   inspect_sandboxes);
  inspect.add_sandboxes();
  inspect.add_json()->description("Print JSON, as it does anyway");
}

ClientCommand<ActionOptions> add_action(CLI::App& app, Action& chosen, const char* name,
                                        const char* help) {
  const auto require_one_way = [](CLI::App& /*command*/, ActionOptions& options) {
    if (options.sandboxes.empty() && options.filter.is_empty())
      throw CLI::RequiredError("A sandbox or a filter");
    if (!options.sandboxes.empty() && !options.filter.is_empty())
      throw CLI::ValidationError("give sandboxes or a filter, not both");
  };
  ClientCommand<ActionOptions> command(app, chosen, name, help, act_on_sandboxes, require_one_way);
  command.options->action = name;
  command.add_sandboxes()->required(false);
  add_filter_flags(command.app, command.options->filter);
  command.add_json();
  return command;
}

void add_remove(CLI::App& app, Action& chosen) {
  const auto remove = add_action(app, chosen, "rm", "Delete sandboxes; their history is kept");
  remove.options->action = "delete";
  remove.app.add_flag("-f,--force", remove.options->ignores_missing,
                      "Succeed for one that does not exist");
}

void add_exec(CLI::App& app, Action& chosen, Tail tail) {
  const auto take_words = [tail](CLI::App& command, ExecOptions& options) {
    const bool is_named = command.count("sandbox") > 0;
    if (!is_named && tail.empty()) throw CLI::RequiredError("A sandbox");
    options.argv = command_words(command, tail);
    if (is_named) return;
    options.sandbox = options.argv.front();
    options.argv.erase(options.argv.begin());
    if (options.argv.empty()) throw CLI::RequiredError("A command");
  };
  ClientCommand<ExecOptions> exec(app, chosen, "exec", "Run a command in a sandbox",
                                  exec_in_sandbox, take_words);
  ExecOptions& options = *exec.options;
  exec.add_sandbox();
  exec.app.add_flag("-i,--interactive", options.interactive,
                    "Pass standard input on; otherwise the input is empty");
  exec.app.add_flag("-t,--tty", options.terminal, "Run it in a terminal");
  exec.app.add_flag("-d,--detach", options.detached,
                    "Leave it running, and print its session's id");
  exec.add("-u,--user", "NAME", options.user, "The guest account to run as");
  exec.add("-w,--workdir,--cwd", "DIR", options.cwd, "The folder in the guest to run in");
  exec.add("-e,--env", "NAME=VALUE", options.env,
           "Set a variable for the command, or pass yours on with NAME alone; repeatable");
  exec.add("--timeout", "DURATION", options.timeout, "Kill it after this long, such as 30s or 5m");
  exec.app.prefix_command()->footer(
      "The command and its arguments follow the sandbox, with or without -- before them.\n"
      "Interrupting exec, or closing its output, kills the command and its descendants.\n"
      "Example: airlock exec -it web bash\n\n"
      "The exit status is the command's, or 124 after a timeout, 125 if Airlock failed, 126 if\n"
      "the program cannot be executed, 127 if it does not exist, and 128 + N after signal N.");
}

void add_logs(CLI::App& app, Action& chosen) {
  ClientCommand<LogsOptions> logs(app, chosen, "logs", "Show the output of a sandbox's commands",
                                  show_logs);
  logs.add_sandbox()->required();
  logs.add("session", "ID", logs.options->session, "Only this session, as `exec -d` prints it");
  logs.app.add_flag("-f,--follow", logs.options->follow,
                    "Go on with new output until the sandbox is deleted, or the session ends");
  logs.app.footer(
      "It wakes nothing, and also works for a deleted sandbox. Output is not escaped.\n"
      "A terminal's output is shown only if you name its session.");
}

void add_port_forward(CLI::App& app, Action& chosen) {
  ClientCommand<PortForwardOptions> forward(app, chosen, "port-forward",
                                            "Forward local TCP ports to a sandbox", forward_ports);
  forward.add_sandbox()->required();
  forward
      .add("ports", "[LOCAL:]PORT", forward.options->ports,
           "The ports to forward; :PORT picks a free local port")
      ->allow_extra_args()
      ->required()
      ->check([](const std::string& text) {
        const auto pair = attempt([&] { return parse_port_pair(text); });
        return pair.error() != nullptr ? pair.error()->message : "";
      });
  forward
      .add("--address", "IP", forward.options->address,
           "Where to listen; anyone who can connect reaches the guest, with no token")
      ->capture_default_str();
  forward.app.footer(
      "It runs until interrupted. A closed guest port is opened as private, and stays open.\n"
      "Example: airlock port-forward web 8080:80 5432");
}

void add_mcp(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App& command = *app.add_subcommand("mcp", "Give an assistant sandboxes as MCP tools");
  add_run_options(command, *options);
  command.footer(
      "It speaks the Model Context Protocol on standard input and output. It uses the server at\n"
      "SPACE_API_URL, or else the one on the data directory, or else runs one of its own.\n"
      "--internet, --allow and --secret apply to the sandboxes that the assistant creates.\n"
      "It cannot use a sandbox that has other credentials.");
  command.callback([options, &command, &chosen] {
    options->needs_server = command.count("--data-dir") > 0;
    chosen = [options] { return mcp::serve(*options); };
  });
}

void add_copying(CLI::App& app, Action& chosen) {
  using Command = ClientCommand<CopyingOptions>;
  Command fork(app, chosen, "fork", "Copy a sandbox as it runs, and print the new id",
               fork_sandbox);
  fork.add_sandbox()->required();
  fork.add("-n,--count", "N", fork.options->count, "How many copies, up to 100")
      ->capture_default_str()
      ->check(CLI::Range(1, 100).description(""));
  CLI::Option* step =
      fork.add("--at", "STEP", fork.options->step, "Copy it as it was at this step");
  fork.app
      .add_flag("--disk-only", fork.options->disk_only, "Boot the step's disk, without its memory")
      ->needs(step);
  fork.add("--name", "NAME", fork.options->name, "A name for each; it must be free");
  fork.add("-l,--label", "KEY=VALUE", fork.options->labels, "Add to their metadata; repeatable");
  fork.add("-e,--env", "NAME=VALUE", fork.options->env,
           "Set a variable for their new commands; repeatable");
  fork.add("--lifetime", "DURATION", fork.options->lifetime,
           "Delete each after this long, whatever it is doing");
  fork.add_json();
  fork.app.footer(
      "In a name, a label or a variable, {n} is the copy's number, from 1.\n"
      "Example: airlock fork web -n 10 --name 'try-{n}' -l run=7 -e 'SEED={n}'");

  Command take(app, chosen, "snapshot", "Save a sandbox's memory and disk, and print the id",
               take_snapshot, [](CLI::App& command, CopyingOptions& /*options*/) {
                 if (command.count("sandbox") == 0) throw CLI::RequiredError("A sandbox");
               });
  CLI::Option* source = take.add_sandbox();
  take.add("label,--label,--name", "TEXT", take.options->label, "What `rollback` may call it");
  take.add_json();

  Command list(take.app, chosen, "ls", "List snapshots: all, or one sandbox's", list_snapshots);
  list.app.excludes(source);
  list.add_sandbox();
  list.add_json();

  Command remove(take.app, chosen, "rm", "Delete snapshots", remove_snapshots);
  remove.app.excludes(source);
  remove.add("snapshot", "ID", remove.options->snapshots, "As `snapshot ls` shows it")
      ->allow_extra_args()
      ->required();

  Command back(app, chosen, "rollback", "Return a sandbox to one of its snapshots", roll_back);
  back.add_sandbox()->required();
  back.add("snapshot", "ID", back.options->snapshots, "Its id or label")->expected(1)->required();
  back.app.footer("It exits with 1 if the sandbox has rolled back but cannot run.");
  back.add_json();
}

}  // namespace

void add_sandbox_commands(CLI::App& app, Action& chosen, Tail tail) {
  add_create(app, chosen);
  add_listings(app, chosen);
  add_remove(app, chosen);
  add_exec(app, chosen, tail);
  add_logs(app, chosen);
  add_port_forward(app, chosen);
  add_mcp(app, chosen);
  add_action(app, chosen, "pause", "Freeze sandboxes in memory");
  add_action(app, chosen, "resume", "Let paused sandboxes go on").app.alias("unpause");
  add_action(app, chosen, "suspend", "Put sandboxes on disk, and free their memory");
  add_action(app, chosen, "wake", "Let paused or suspended sandboxes go on");
  add_action(app, chosen, "stop", "End sandboxes' processes, and keep their disks");
  add_action(app, chosen, "kill", "Stop sandboxes without syncing their disks first");
  add_action(app, chosen, "start", "Boot stopped sandboxes from their disks");
  add_copying(app, chosen);
}

}  // namespace airlock::cli
