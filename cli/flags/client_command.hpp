#pragma once

#include "cli/commands/sandboxes/sandbox_tasks.hpp"
#include "cli/flags/subcommand.hpp"

namespace airlock::cli {

inline constexpr const char* sandbox_help =
    "A name, an id, or the start of an id as `airlock ls` shows it";

inline void take_extras(const CLI::App& command, Selection& selection) {
  for (const std::string& word : command.remaining()) {
    if (word.starts_with('-')) throw CLI::ExtrasError({word});
    selection.sandboxes.push_back(word);
  }
}

/// A subcommand that talks to a server, with the options that its flags fill.
template <class Options>
struct ClientCommand {
  /// `check` runs once the flags are read, and may throw CLI11's errors.
  template <class Work>
  ClientCommand(CLI::App& parent, Action& chosen, const char* name, const char* help, Work work,
                std::function<void(CLI::App&, Options&)> check = {})
      : app(*parent.add_subcommand(name, help)) {
    add_data_dir(app, options->data_dir, "Use the server that runs on this directory");
    app.callback([&chosen, &command = app, filled = options, work, check] {
      if (!command.get_subcommands().empty()) return;
      if constexpr (std::derived_from<Options, Selection>) take_extras(command, *filled);
      if (check) check(command, *filled);
      chosen = [filled, work] { return work(*filled); };
    });
  }

  template <class Value>
  CLI::Option* add(const char* name, const char* value_name, Value& value, const char* help) {
    return app.add_option(name, value, help)->type_name(value_name)->allow_extra_args(false);
  }

  CLI::Option* add_sandbox() { return add("sandbox", "SANDBOX", options->sandbox, sandbox_help); }

  /// Takes one or more sandboxes. Those after the first are read as extra arguments, since CLI11
  /// would split a name such as [a,b] into a list.
  CLI::Option* add_sandboxes() {
    app.allow_extras();
    return add("sandbox", "SANDBOX", options->sandboxes, sandbox_help)->required();
  }

  CLI::Option* add_json() { return app.add_flag("--json", options->json, "Print JSON"); }

  std::shared_ptr<Options> options = std::make_shared<Options>();
  CLI::App& app;
};

}  // namespace airlock::cli
