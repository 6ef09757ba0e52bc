#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "cli/options.hpp"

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

void add_data_dir(CLI::App& command, std::string& data_dir, const char* help);
/// The flags that say which server, what new sandbox, and as whom.
void add_run_options(CLI::App& run, RunOptions& options);

/// Each adds its subcommand, which sets `chosen` if it is the one on the command line.
void add_backup_commands(CLI::App& app, Action& chosen);
void add_copy_command(CLI::App& app, Action& chosen);
void add_log_command(CLI::App& app, Action& chosen);
void add_replay_command(CLI::App& app, Action& chosen);
void add_audit_command(CLI::App& app, Action& chosen);
void add_shell_command(CLI::App& app, Action& chosen);
void add_template_command(CLI::App& app, Action& chosen);

}  // namespace airlock::cli
