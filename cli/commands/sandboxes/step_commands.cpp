#include <fmt/core.h>

#include "cli/client/sandbox_names.hpp"
#include "cli/client/steps.hpp"
#include "cli/flags/client_command.hpp"
#include "cli/terminal/progress.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"
#include "replay-tools/text.hpp"

namespace airlock::cli {
namespace {

struct StepOptions {
  std::string data_dir;
  std::string sandbox;
  std::uint32_t step = 0;
  bool discards = false;
  bool disk_only = false;
  bool json = false;
};

TableRow row_of_step(const Json& step) {
  std::string marks = step.at("current") ? " *" : "";
  if (step.at("pinned")) marks += " pinned";
  if (step.at("disk_only")) marks += " disk";
  const Json exit_code = exit_code_of_step(step);
  return {step.at("number").dump() + marks,
          step.at("parent").is_null() ? "" : step["parent"].dump(),
          time_since(step.at("created_at")),
          step.at("paths_changed").is_null() ? "" : step["paths_changed"].dump(),
          mebibytes_cell(step.at("own_bytes")),
          exit_code.is_null() ? "" : exit_code.dump(),
          summary_of_step(step)};
}

int list_steps(const StepOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  const std::string id =
      SandboxNames(client, SandboxNames::Among::deleted_too).resolve(options.sandbox);
  const std::vector<Json> steps = steps_of(client, id);
  std::vector<TableRow> rows{{"STEP", "FROM", "TAKEN", "FILES", "SIZE", "EXIT", "COMMAND"}};
  std::ranges::transform(steps, std::back_inserter(rows), row_of_step);
  options.json ? print_json(steps) : print_table(std::move(rows));

  const Json sandbox = client.call({"GET", sandbox_path(id) + "/state"});
  if (const Json skipped = sandbox.value("step_skipped", Json()); skipped.is_object()) {
    complain("the last step could not be taken: " + skipped.value("message", ""));
  } else if (steps.empty() && !sandbox.value("steps", false)) {
    complain("steps are off; turn them on with `airlock steps on " + short_id(id) + '`');
  }
  return 0;
}

/// Sends a request about one step. `action` ends its path.
auto request_on_step(const char* method, const char* action) {
  return [method, action](const StepOptions& options) {
    ApiClient client(locate_server(options.data_dir), nullptr);
    const std::string id =
        SandboxNames(client, SandboxNames::Among::deleted_too).resolve(options.sandbox);
    const Json answer =
        client.call({method, fmt::format("{}/steps/{}{}", sandbox_path(id), options.step, action)});
    print_line(answer.value("snapshot_id", std::to_string(options.step)));
    return 0;
  };
}

auto turn_steps(bool on) {
  return [on](const StepOptions& options) {
    ApiClient client(locate_server(options.data_dir), nullptr);
    client.call(
        {"PATCH", sandbox_path(SandboxNames(client).resolve(options.sandbox)), {{"steps", on}}});
    print_line(replay::printable(options.sandbox));
    return 0;
  };
}

int rewind_sandbox(const StepOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  const std::string id = SandboxNames(client).resolve(options.sandbox);
  with_progress("Rewinding", [&] {
    return perform_action(
        client, id, "rewind",
        {{"step", options.step}, {"discard", options.discards}, {"disk_only", options.disk_only}});
  });
  const Json sandbox = client.call({"GET", sandbox_path(id)});
  options.json ? print_json(sandbox) : print_line(replay::printable(options.sandbox));
  if (const Json& left = sandbox.at("previous_step"); left.is_number() && left != options.step) {
    complain(fmt::format("to undo this: airlock rewind {} {}", short_id(id), left.dump()));
  }
  if (sandbox.at("state") == "running") return 0;
  complain("it was rewound, but does not run" + why_not_running(sandbox));
  return 1;
}

}  // namespace

void add_step_commands(CLI::App& app, Action& chosen) {
  using Command = ClientCommand<StepOptions>;
  const auto add_step = [](Command& command) {
    command.add("step", "STEP", command.options->step, "Its number, as `airlock steps` shows it")
        ->required();
  };
  Command list(app, chosen, "steps", "List a sandbox's steps, or pin or delete one", list_steps,
               [](CLI::App& command, StepOptions& /*options*/) {
                 if (command.count("sandbox") == 0) throw CLI::RequiredError("A sandbox");
               });
  CLI::Option* listed = list.add_sandbox();
  list.add_json();
  list.app.footer(
      "A star marks the step that the sandbox has gone on from. SIZE is what a step\n"
      "stores beyond the one that it is FROM.");
  const auto add_below = [&](const char* name, const char* help, auto work) {
    Command command(list.app, chosen, name, help, work);
    command.app.excludes(listed);
    command.add_sandbox()->required();
    return command;
  };
  add_below("on", "Take steps from now on, starting with one of the present", turn_steps(true));
  add_below("off", "Take no more steps, and keep those that there are", turn_steps(false));
  for (Command command :
       {add_below("pin", "Keep a step for good, and print its id as a snapshot",
                  request_on_step("POST", ":pin")),
        add_below("unpin", "Let a step be thinned again", request_on_step("POST", ":unpin")),
        add_below("rm", "Delete a step, pinned or not", request_on_step("DELETE", ""))}) {
    add_step(command);
  }

  Command back(app, chosen, "rewind", "Return a sandbox to one of its steps", rewind_sandbox);
  back.add_sandbox()->required();
  add_step(back);
  back.app.add_flag("--discard", back.options->discards,
                    "Do not keep what has happened since the current step");
  back.app.add_flag("--disk-only", back.options->disk_only,
                    "Boot the step's disk, without its memory");
  back.add_json();
  back.app.footer(
      "Later steps stay, so a rewind can be undone. It exits with 1 if the sandbox has\n"
      "been rewound but cannot run.");
}

}  // namespace airlock::cli
