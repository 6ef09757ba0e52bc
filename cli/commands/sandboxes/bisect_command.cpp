#include <fmt/core.h>

#include "cli/client/remote_command.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/client/steps.hpp"
#include "cli/commands/commands.hpp"
#include "cli/flags/client_command.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"

namespace airlock::cli {
namespace {

struct BisectOptions : RunOptions {
  std::string sandbox;
  std::optional<std::uint32_t> good;
  std::optional<std::uint32_t> bad;
  bool json = false;
};

/// The steps that lead to the bad one, from the good one or else from the first.
std::vector<Json> line_of_steps(const std::vector<Json>& steps, const BisectOptions& options) {
  std::map<Json, Json> by_number;
  Json next = options.bad;
  for (const Json& step : steps) {
    by_number[step.at("number")] = step;
    if (!options.bad && step.at("current")) next = step["number"];
  }
  if (!by_number.contains(next)) {
    throw Failure(Errc::not_found, options.bad ? "the sandbox has no step " + next.dump()
                                               : "the sandbox is at no step; see `airlock steps`");
  }
  std::vector<Json> line{by_number[next]};
  while (line.back()["number"] != Json(options.good) && !line.back().at("parent").is_null())
    line.push_back(by_number.at(line.back()["parent"]));
  if (options.good && line.back()["number"] != *options.good) {
    throw Failure(Errc::invalid_request,
                  fmt::format("step {} does not come from a step {}", next.dump(), *options.good));
  }
  std::ranges::reverse(line);
  return line;
}

/// Runs the check in a fork of the step, which it then deletes.
bool passes_at(const Endpoint& server, const std::string& sandbox, const Json& step,
               const BisectOptions& options) {
  const std::string name = "step " + step.at("number").dump();
  const ScopedSandbox fork(server, sandbox,
                           {{"at", step["number"]}, {"steps", false}, {"volumes_read_only", true}});
  const Json child = ApiClient(server, &interruption()).call({"GET", sandbox_path(fork.id())});
  if (child.at("state") != "running")
    throw Failure(Errc::operation_failed,
                  "a fork of " + name + " does not run" + why_not_running(child));
  try {
    RemoteCommand check(server, interruption(), fork.id(), command_request(options),
                        RemoteCommand::Input::closed);
    const Json exit = check.follow([](const Json& /*output*/) {});
    const int code = exit.at("exit_code");
    if (exit.at("status") == "unknown") {
      throw Failure(Errc::operation_failed,
                    "the check did not end at " + name + ": " + exit.value("reason", ""));
    }
    complain(code == 0 ? name + " passes" : fmt::format("{} fails, with exit code {}", name, code));
    return code == 0;
  } catch (const CannotStart& refusal) {
    complain(name + " fails: " + refusal.what());
    return false;
  }
}

int bisect_steps(const BisectOptions& options) {
  const Endpoint server = locate_server(options.data_dir);
  const std::string sandbox = resolve_sandbox(server, options.sandbox);
  ApiClient client(server, &interruption());
  const std::vector<Json> line = line_of_steps(steps_of(client, sandbox), options);
  const auto passes = [&](std::size_t index) {
    return passes_at(server, sandbox, line[index], options);
  };

  std::size_t bad = line.size() - 1;
  if (passes(bad)) {
    complain("the check passes at the last step; name one at which it fails with --bad");
    return 1;
  }
  std::size_t good = 0;
  if (bad == 0 || !passes(good)) {
    // The first steps often lack what the check needs, so look back from the end, in longer
    // strides.
    for (std::size_t stride = 1; good == 0; stride *= 2) {
      if (options.good || bad <= 1) {
        complain(
            "the check fails at each step that was tried; name one at which it passes with --good");
        return 1;
      }
      const std::size_t earlier = bad - std::min(stride, bad / 2);
      (passes(earlier) ? good : bad) = earlier;
    }
  }
  while (bad - good > 1) {
    const std::size_t middle = good + (bad - good) / 2;
    (passes(middle) ? good : bad) = middle;
  }
  const std::vector<std::string> suspects = summaries_of_causes(line[bad]);
  complain(fmt::format("the check passes at step {}, and fails after{}",
                       line[good].at("number").dump(),
                       suspects.size() == 1 ? ": " + suspects[0] : " one of these:"));
  if (suspects.size() > 1) {
    for (const std::string& suspect : suspects) complain("  " + suspect);
  }
  options.json ? print_json({{"good", line[good]}, {"bad", line[bad]}})
               : print_line(line[bad].at("number").dump());
  return 0;
}

int bisect_until_interrupted(const BisectOptions& options) try {
  return bisect_steps(options);
} catch (const Stopped&) {
  return interrupted_status();
}

}  // namespace

void add_bisect_command(CLI::App& app, Action& chosen, Tail tail) {
  ClientCommand<BisectOptions> command(
      app, chosen, "bisect", "Find the step at which a check began to fail, and print its number",
      bisect_until_interrupted, [tail](CLI::App& parsed, BisectOptions& options) {
        options.argv = command_words(parsed, tail);
      });
  BisectOptions& options = *command.options;
  command.add_sandbox()->required();
  command.add("--good", "STEP", options.good, "A step at which the check passes");
  command.add("--bad", "STEP", options.bad, "A step at which it fails; by default the current one");
  command.add("-u,--user", "NAME", options.user, "The guest account to run it as");
  command.add("-w,--workdir,--cwd", "DIR", options.cwd, "The folder in the guest to run it in");
  command.add("-e,--env", "NAME=VALUE", options.env, "Set a variable for it; repeatable");
  command.add("--timeout", "DURATION", options.timeout, "Count it as failed after this long");
  command.add_json();
  command.app.prefix_command()->footer(
      "The check is a command that exits with 0 if all is well. It runs in forks, which are\n"
      "deleted afterwards, so the sandbox stays as it is. They have its network and secrets.\n"
      "Example: airlock bisect web -- make test");
}

}  // namespace airlock::cli
