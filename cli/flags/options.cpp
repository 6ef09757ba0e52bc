#include "cli/flags/options.hpp"

#include <set>

#include "base/suggestion.hpp"
#include "cli/client/api_client.hpp"
#include "cli/commands/commands.hpp"
#include "cli/flags/reference.hpp"
#include "cli/flags/route_reference.hpp"
#include "cli/flags/server_flags.hpp"
#include "cli/terminal/terminal.hpp"
#include "cluster/membership/watchdog.hpp"
#include "server/endpoint.hpp"
#include "service/access/tenant_requests.hpp"

namespace airlock::cli {
namespace {

constexpr int usage_status = 2;

CLI::App* add_run(CLI::App& app, RunOptions& options) {
  CLI::App& run = *app.add_subcommand("run", "Run one command in a new sandbox, and delete that");
  run.add_option("-e,--env", options.env,
                 "Set a variable for the command, or pass yours on with NAME alone; repeatable")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  run.add_option("--timeout", options.timeout, "Kill it after this long, such as 30s or 5m")
      ->type_name("DURATION");
  add_run_options(run, options);
  add_size_flags(run, options.size);
  add_volume_flag(run, options.volumes);
  run.prefix_command()->footer(
      "Example: airlock run -- python3 -c 'print(6*7)'\n\n"
      "It uses the server at SPACE_API_URL, or else the one on the data directory, or else runs\n"
      "a temporary one, which keeps no history and works in $TMPDIR or "
      "$XDG_CACHE_HOME/airlock-run.\n"
      "The exit status is the command's, or 124 after a timeout, 125 if Airlock failed, 126 if\n"
      "the program cannot be executed, 127 if it does not exist, and 128 + N after signal N.");
  return &run;
}

Invocation printing(const std::string& text) {
  std::cout << text << std::flush;
  return ExitNow{std::cout ? 0 : 1};
}

/// The output of a hidden command. The build makes the manual page and the configuration file from
/// the first two, and scripts/write-reference makes docs/reference/ from the others.
std::optional<std::string> generated_text(const CLI::App& app, std::string_view word) {
  if (word == "__manual") return manual_of_commands(app);
  if (word == "__settings") return commented_settings(*app.get_subcommand("serve"));
  if (word == "__command-line") return markdown_of_commands(app);
  if (word == "__routes") return markdown_of_routes();
  return std::nullopt;
}

/// After a failed parse, the message for a word that stands where a subcommand should. `words` is
/// how `command` is called. Empty if the mistake lies elsewhere.
std::optional<std::string> unknown_command_message(const CLI::App& command,
                                                   const std::string& words) {
  std::vector<std::string> names;
  for (const CLI::App* each : command.get_subcommands([](const CLI::App*) { return true; })) {
    names.push_back(each->get_name());
    names.insert(names.end(), each->get_aliases().begin(), each->get_aliases().end());
  }
  const bool takes_arguments =
      !command.get_options([](const CLI::Option* each) { return each->get_positional(); }).empty();
  if (names.empty() || takes_arguments) return std::nullopt;

  const std::vector<std::string> unused = command.remaining();
  if (unused.empty() || unused.front().starts_with('-')) {
    if (command.get_subcommands().empty()) return std::nullopt;
    const CLI::App& next = *command.get_subcommands().front();
    return unknown_command_message(next, words + ' ' + next.get_name());
  }
  const std::optional<std::string> meant = closest_name(unused.front(), names);
  return "there is no command '" + unused.front() + "'; " +
         (meant ? "did you mean `" + words + ' ' + *meant + "`?" : "see `" + words + " --help`");
}

/// Prints the help or the complaint that `error` stands for. A mistake in the flags exits with
/// `failure_status`.
ExitNow report_parse_error(const CLI::App& app, const CLI::ParseError& error, int failure_status) {
  const std::optional<std::string> unknown = unknown_command_message(app, app.get_name());
  if (error.get_exit_code() == 0 || !unknown) return {app.exit(error) == 0 ? 0 : failure_status};
  complain(*unknown);
  return {usage_status};
}

// NOLINTNEXTLINE(misc-no-recursion): commands have one level below them.
void add_tenant_flag(CLI::App& command) {
  for (CLI::App* below : command.get_subcommands({})) add_tenant_flag(*below);
  if (command.get_option_no_throw("--data-dir") == nullptr) return;
  command.add_option("--tenant", acting_tenant(), "For an operator: act for this tenant")
      ->type_name("NAME")
      ->transform([](const std::string& name) {
        auto checked = attempt([&] { return tenant_name_from(name); });
        if (checked.error() != nullptr) throw CLI::ValidationError(checked.error()->message);
        return checked.value();
      });
}

/// The others read the data directory, or are not about one tenant.
void add_tenant_flags(CLI::App& app) {
  const std::set<std::string> others{"serve",  "env",    "doctor", "console", "token",
                                     "tenant", "df",     "node",   "backup",  "restore",
                                     "log",    "replay", "audit"};
  for (CLI::App* command : app.get_subcommands({})) {
    if (!others.contains(command->get_name())) add_tenant_flag(*command);
  }
}

void group_commands(CLI::App& app) {
  const std::vector<std::pair<const char*, std::set<std::string>>> groups{
      {"Sandboxes", {"create", "ls", "inspect", "rm"}},
      {"Work in a sandbox", {"run", "exec", "job", "shell", "logs", "cp", "port-forward", "mcp"}},
      {"Lifecycle",
       {"pause", "resume", "suspend", "wake", "stop", "kill", "start", "fork", "snapshot",
        "rollback"}},
      {"Steps", {"steps", "diff", "rewind", "bisect"}},
      {"Fleets", {"volume", "stats", "usage", "webhook"}},
      {"History", {"log", "replay", "record", "audit", "redact"}},
      {"Server",
       {"serve", "env", "doctor", "console", "token", "tenant", "secret", "df", "purge", "node",
        "backup", "restore"}}};
  for (CLI::App* command : app.get_subcommands([](CLI::App* /*any*/) { return true; })) {
    command->group("More");
    for (const auto& [title, names] : groups) {
      if (names.contains(command->get_name())) command->group(title);
    }
  }
}

}  // namespace

std::vector<std::string> command_words(const CLI::App& command, Tail tail) {
  std::vector<std::string> words = command.remaining();
  if (!words.empty() && words.front().starts_with('-')) throw CLI::ExtrasError({words.front()});
  if (words.empty() && !tail.empty()) tail = tail.subspan(1);
  words.insert(words.end(), tail.begin(), tail.end());
  if (words.empty()) throw CLI::RequiredError("A command");
  return words;
}

void add_run_options(CLI::App& run, RunOptions& options) {
  run.add_option("-t,--template", options.template_reference, "What the sandbox is made from")
      ->type_name("NAME")
      ->envname("SPACE_TEMPLATE")
      ->capture_default_str();
  run.add_option("-u,--user", options.user, "The guest account to run as")->type_name("NAME");
  run.add_option("--cwd", options.cwd, "The folder in the guest to run in")->type_name("DIR");
  add_data_dir(run, options.data_dir, "Use the server that runs on this directory");
  add_network_flags(run, options.network);
  add_host_options(run, options.host);
  add_egress_options(run, options.egress);
}

void add_data_dir(CLI::App& command, std::string& data_dir, const char* help) {
  data_dir = default_data_dir();
  add_setting(command, "data-dir", "DIR", data_dir, help)->check([](const std::string& path) {
    if (path.starts_with('~')) return "only a shell expands ~, so write the path in full";
    return path.empty() ? "may not be empty" : "";
  });
}

Invocation parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Airlock runs code in virtual machines of its own.", "airlock");
  app.set_version_flag("--version", "airlock " AIRLOCK_VERSION);
  app.require_subcommand(0, 1)->get_formatter()->column_width(28);

  const char* const* dashes = std::find(argv, argv + argc, std::string_view("--"));
  const Tail tail(dashes, argv + argc);
  Action chosen;
  add_sandbox_commands(app, chosen, tail);
  add_step_commands(app, chosen);
  add_diff_command(app, chosen);
  add_record_command(app, chosen);
  add_bisect_command(app, chosen, tail);
  add_job_command(app, chosen);
  add_usage_commands(app, chosen);
  add_volume_command(app, chosen);
  add_webhook_command(app, chosen);

  ServeOptions serve_options;
  std::string config;
  CLI::App* serve = add_serve(app, serve_options, config);

  EnvOptions env_options;
  CLI::App* env =
      app.add_subcommand("env", "Print the shell variables that lead clients to a server");
  add_data_dir(*env, env_options.data_dir, "The server's data directory");
  env->footer(
      "It prints SPACE_API_URL, SPACE_DATA_PLANE_URL, SPACE_API_TOKEN and the E2B_* variables.\n"
      "The token has an operator's rights.\nExample: eval \"$(airlock env)\"");

  RunOptions run_options;
  CLI::App* run = add_run(app, run_options);

  DoctorOptions doctor_options;
  CLI::App* doctor =
      app.add_subcommand("doctor", "Show what this host offers, and how to mend what it lacks");
  add_setting(*doctor, "config", "FILE", config,
              "Check this configuration file, and judge the host by it");
  add_data_dir(*doctor, doctor_options.data_dir, "Judge the filesystem of this data directory");
  add_host_options(*doctor, doctor_options.host);
  doctor->add_flag("--self-test", doctor_options.self_test,
                   "Also checkpoint, fork, suspend, wake and roll back a sandbox, with times");
  CLI::Option* build_images =
      doctor->add_flag("--build-images", doctor_options.build_images,
                       "Also build the default template, and run a command in it");
  doctor
      ->add_option("--template", doctor_options.templates,
                   "Also build and try this stock template; repeatable")
      ->type_name("NAME")
      ->needs(build_images);
  doctor->footer(
      "It exits with 1 if no sandbox could run, or if a step of the self-test fails.\n"
      "The self-test uses a temporary server, and leaves a running one alone.");

  add_access_commands(app, chosen);
  add_backup_commands(app, chosen);
  add_console_command(app, chosen);
  add_copy_command(app, chosen);
  add_disk_commands(app, chosen);
  add_pool_command(app, chosen);
  add_node_command(app, chosen);
  add_secret_command(app, chosen);
  add_shell_command(app, chosen);
  add_template_command(app, chosen);
  add_log_command(app, chosen);
  add_replay_command(app, chosen);
  add_redact_command(app, chosen);
  add_audit_command(app, chosen);

  add_completion_command(app, chosen);
  add_tenant_flags(app);
  group_commands(app);
  if (argc > 2 && argv[1] == complete_word) {
    return complete_command_line(app, {argv + 2, argv + argc});
  }
  if (argc == 4 && argv[1] == cluster::watchdog_word) {
    cluster::run_watchdog(DataDirectory(argv[2]), Duration(std::stoll(argv[3])));
    return ExitNow{0};
  }
  if (argc == 2) {
    if (const auto text = generated_text(app, argv[1])) return printing(*text);
  }

  const auto runs_command = [&] {
    return *run || app.got_subcommand("exec") || app.got_subcommand("bisect");
  };
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
    if (!config.empty()) apply_config_file(*serve, *doctor ? *doctor : *serve, config);
    if (*run) {
      run_options.needs_server = run->count("--data-dir") > 0;
      run_options.argv = command_words(*run, tail);
      return run_options;
    }
    if (!tail.empty() && !runs_command()) throw CLI::ExtrasError({"--"});
  } catch (const CLI::ParseError& error) {
    return report_parse_error(app, error, runs_command() ? run_failed_status : usage_status);
  }
  if (chosen) return chosen;
  if (*serve) return serve_options;
  if (*env) return env_options;
  if (*doctor) return doctor_options;
  std::cerr << app.help();
  return ExitNow{usage_status};
}

}  // namespace airlock::cli
