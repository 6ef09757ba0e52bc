#pragma once

#include "cli/client/api_client.hpp"
#include "cli/flags/subcommand.hpp"

namespace airlock::cli {

/// Adds to `group` a command that does its `work` on a running server, and takes --data-dir and
/// --json.
template <class Options>
CLI::App& add_api_subcommand(CLI::App& group, Action& chosen, std::shared_ptr<Options> options,
                             const char* name, const char* help,
                             void (*work)(ApiClient&, const Options&)) {
  CLI::App& command = *group.require_subcommand(1)->add_subcommand(name, help);
  add_data_dir(command, options->data_dir, "Use the server that runs on this directory");
  command.add_flag("--json", options->as_json, "Print JSON");
  command.callback([&chosen, options, work] {
    chosen = [options, work] {
      ApiClient client(locate_server(options->data_dir), nullptr);
      work(client, *options);
      return 0;
    };
  });
  return command;
}

}  // namespace airlock::cli
