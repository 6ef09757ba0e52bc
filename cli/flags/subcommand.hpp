#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <span>

#include "cli/flags/options.hpp"

namespace airlock::cli {

/// A flag that AIRLOCK_<FLAG> can set too.
template <class Value>
CLI::Option* add_setting(CLI::App& command, const std::string& flag, const char* value_name,
                         Value& value, const char* help) {
  std::string variable = "AIRLOCK_" + flag;
  for (char& letter : variable)
    letter = letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return command.add_option("--" + flag, value, help)
      ->type_name(value_name)
      ->envname(variable)
      ->capture_default_str();
}

/// Takes a URL with no path, and gives it in small letters with no final slash.
std::function<std::string(std::string)> origin_such_as(std::string example);

void add_cluster_options(CLI::App& serve, ClusterOptions& options);
void add_data_dir(CLI::App& command, std::string& data_dir, const char* help);
/// Adds the flags that choose the server, the new sandbox's settings and the guest account.
void add_run_options(CLI::App& run, RunOptions& options);

/// The arguments from the first `--` on. CLI11 would read a command's own words as lists and flags,
/// so these never reach it.
using Tail = std::span<const char* const>;

/// What a `prefix_command` is to run, with or without `--` before it.
std::vector<std::string> command_words(const CLI::App& command, Tail tail);

/// Prints what may complete the last of `words`. The scripts of `airlock completion` ask for it.
inline constexpr std::string_view complete_word = "__complete";
Action complete_command_line(const CLI::App& app, std::vector<std::string> words);

/// Each adds its subcommand, which sets `chosen` if it is the one on the command line.
void add_sandbox_commands(CLI::App& app, Action& chosen, Tail tail);
void add_step_commands(CLI::App& app, Action& chosen);
void add_diff_command(CLI::App& app, Action& chosen);
void add_record_command(CLI::App& app, Action& chosen);
void add_job_command(CLI::App& app, Action& chosen);
void add_usage_commands(CLI::App& app, Action& chosen);
void add_volume_command(CLI::App& app, Action& chosen);
void add_webhook_command(CLI::App& app, Action& chosen);
void add_bisect_command(CLI::App& app, Action& chosen, Tail tail);
void add_completion_command(CLI::App& app, Action& chosen);
void add_access_commands(CLI::App& app, Action& chosen);
void add_backup_commands(CLI::App& app, Action& chosen);
void add_console_command(CLI::App& app, Action& chosen);
void add_copy_command(CLI::App& app, Action& chosen);
void add_disk_commands(CLI::App& app, Action& chosen);
void add_log_command(CLI::App& app, Action& chosen);
void add_node_command(CLI::App& app, Action& chosen);
void add_pool_command(CLI::App& app, Action& chosen);
void add_redact_command(CLI::App& app, Action& chosen);
void add_replay_command(CLI::App& app, Action& chosen);
void add_audit_command(CLI::App& app, Action& chosen);
void add_secret_command(CLI::App& app, Action& chosen);
void add_shell_command(CLI::App& app, Action& chosen);
void add_template_command(CLI::App& app, Action& chosen);

}  // namespace airlock::cli
