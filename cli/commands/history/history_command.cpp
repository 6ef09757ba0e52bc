#include "cli/commands/history/history.hpp"
#include "cli/flags/subcommand.hpp"

namespace airlock::cli {
namespace {

constexpr const char* history_dir_help = "The data directory, of a running or a stopped server";
constexpr const char* time_syntax_help =
    "A TIME is like 2030-01-31T08:00:00Z, in UTC if it has no zone, or an age such as 90s or 2h.";

void add_period(CLI::App& command, HistoryScope& scope) {
  command.add_option("--since", scope.since, "Only from this time on")->type_name("TIME");
  command.add_option("--until", scope.until, "Only before this time")->type_name("TIME");
}

void add_log_filters(CLI::App& log, EventLogOptions& options) {
  log.add_option("--sandbox", options.sandbox, "Only this sandbox, by id, prefix or name")
      ->type_name("SANDBOX");
  log.add_option("--operation", options.operation, "Only this operation")->type_name("ID");
  log.add_option("--request-id", options.request_id, "Only what this request caused")
      ->type_name("ID");
  log.add_option("--type", options.types, "Only such as session.exited, or session; repeatable")
      ->type_name("TYPE")
      ->delimiter(',')
      ->allow_extra_args(false);
  add_period(log, options);
  log.add_flag("-f,--follow", options.follow, "Go on to print new events");
  log.add_flag("--json", options.json, "Print JSON Lines");
}

void add_audit_export(CLI::App& audit, Action& chosen) {
  const auto options = std::make_shared<AuditExportOptions>();
  CLI::App* command = audit.add_subcommand("export", "Write a signed history to standard output");
  CLI::Option* sandbox = command->add_option("SANDBOX", options->sandbox, "An id, prefix or name");
  command->add_option("--tenant", options->tenant, "All sandboxes of this tenant")
      ->type_name("NAME")
      ->excludes(sandbox);
  add_period(*command, *options);
  command->add_flag("--output,--include-output", options->output, "Include what commands printed");
  CLI::Option* format =
      command->add_option("--format", options->format, "Signed JSON Lines, or unsigned CSV")
          ->check(CLI::IsMember({"jsonl", "csv"}))
          ->capture_default_str();
  command
      ->add_flag_callback(
          "--csv", [options] { options->format = "csv"; }, "The same as --format csv")
      ->excludes(format);
  add_data_dir(*command, options->data_dir, history_dir_help);
  command->footer(time_syntax_help);
  command->callback([options, &chosen] { chosen = [options] { return export_audit(*options); }; });
}

void add_audit_verify(CLI::App& audit, Action& chosen) {
  struct Options {
    std::string file;
    std::optional<std::string> key;
    std::string data_dir;
  };
  const auto options = std::make_shared<Options>();
  CLI::App* command = audit.add_subcommand("verify", "Check that an export is whole and unchanged");
  command->add_option("FILE", options->file, "The export, or - for standard input")->required();
  command
      ->add_option("--key", options->key,
                   "The server's public key, as a file or 64 hex digits. It proves the origin")
      ->type_name("KEY");
  add_data_dir(*command, options->data_dir, "Not read: the check needs only the file");
  command->callback([options, &chosen] {
    chosen = [options] { return verify_audit_file(options->file, options->key); };
  });
}

}  // namespace

void add_log_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<EventLogOptions>();
  CLI::App* log = app.add_subcommand("log", "Print, verify or repair the log of events");
  log->require_subcommand(0, 1);
  add_log_filters(*log, *options);
  CLI::App* verify = log->add_subcommand("verify", "Check every hash, index and digest of output");
  CLI::App* rebuild = log->add_subcommand("rebuild", "Make the projections again from the events");
  CLI::App* repair = log->add_subcommand("repair", "Save what can be saved of a damaged log");
  for (CLI::Option* filter : log->get_options()) {
    if (filter == log->get_help_ptr()) continue;
    verify->excludes(filter);
    rebuild->excludes(filter);
    repair->excludes(filter);
  }
  add_data_dir(*log, options->data_dir, history_dir_help);
  // --data-dir belongs to `log`, so that it works both before and after the subcommand's name.
  for (CLI::App* command : {verify, rebuild}) {
    command->fallthrough()->footer("It takes --data-dir DIR, of a running or a stopped server.");
  }
  repair->fallthrough()->footer(
      "It takes --data-dir DIR, of a stopped server. The damaged log is kept in set-aside/.");
  log->footer(time_syntax_help);
  log->callback([options, verify, rebuild, repair, &chosen] {
    chosen = [options] { return print_event_log(*options); };
    if (*verify) chosen = [options] { return verify_event_log(options->data_dir); };
    if (*rebuild) chosen = [options] { return rebuild_event_log(options->data_dir); };
    if (*repair) chosen = [options] { return repair_event_log(options->data_dir); };
  });
}

void add_replay_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<ReplayOptions>();
  CLI::App* command =
      app.add_subcommand("replay", "Show a sandbox's past, even once it is deleted");
  command->add_option("SANDBOX", options->sandbox, "An id, prefix or name")->required();
  CLI::Option* at =
      command->add_option("--at", options->at, "Show its state, or the output, as it was then")
          ->type_name("TIME|POSITION");
  CLI::Option* session =
      command->add_option("--session", options->session, "Play back this command or terminal")
          ->type_name("ID");
  CLI::Option* speed =
      command
          ->add_option("--speed", options->speed,
                       "Times the real pace, or 0 for at once. By default 1 on a terminal, else 0")
          ->type_name("FACTOR")
          ->check(CLI::Validator(CLI::NonNegativeNumber).description(""))
          ->needs(session);
  command
      ->add_flag("--asciicast", options->asciicast, "Write the session as an asciinema recording")
      ->needs(session)
      ->excludes(speed);
  command->add_flag("-a,--all", options->all, "Show every event, not only the key ones")
      ->excludes(session)
      ->excludes(at);
  command->add_flag("--json", options->json, "Print every event, or the state, as JSON")
      ->excludes(session);
  add_data_dir(*command, options->data_dir, history_dir_help);
  command->footer(std::string(time_syntax_help) + "\nA POSITION is a number from the timeline.");
  command->callback(
      [options, &chosen] { chosen = [options] { return replay_sandbox(*options); }; });
}

void add_audit_command(CLI::App& app, Action& chosen) {
  CLI::App* audit = app.add_subcommand("audit", "Export signed histories, and verify them");
  audit->require_subcommand(1);
  add_audit_export(*audit, chosen);
  add_audit_verify(*audit, chosen);

  const auto data_dir = std::make_shared<std::string>();
  CLI::App* key =
      audit->add_subcommand("key", "Print the public key that proves an export's origin");
  add_data_dir(*key, *data_dir, history_dir_help);
  key->callback(
      [data_dir, &chosen] { chosen = [data_dir] { return print_audit_key(*data_dir); }; });
}

}  // namespace airlock::cli
