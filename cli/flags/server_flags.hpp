#pragma once

#include "cli/flags/subcommand.hpp"
#include "network/egress_settings.hpp"

namespace airlock::cli {

/// `config` gets the path of the file of settings, if one is named.
CLI::App* add_serve(CLI::App& app, ServeOptions& options, std::string& config);

/// The flags that `serve` shares with other commands that may start VMs.
void add_host_options(CLI::App& command, VmmSettings& host);
void add_egress_options(CLI::App& command, EgressSettings& egress);

/// The file is one for `serve`. Another `command` takes the settings that it shares with that.
void apply_config_file(CLI::App& serve, CLI::App& command, const std::string& path);

}  // namespace airlock::cli
