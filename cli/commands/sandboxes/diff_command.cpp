#include <unistd.h>

#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/split.hpp>
#include <sstream>

#include "cli/client/sandbox_names.hpp"
#include "cli/client/steps.hpp"
#include "cli/flags/client_command.hpp"
#include "cli/terminal/progress.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"
#include "guest/protocol/file_names.hpp"
#include "replay-tools/text.hpp"

namespace airlock::cli {
namespace {

struct DiffOptions : DiffRequest {
  std::string data_dir;
  std::string sandbox;
  bool json = false;
};

/// A terminal gets escapes for all that it would obey but tabs. A file gets a patch that applies.
void print_patch(const std::string& patch) {
  static const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  std::istringstream lines(patch);
  for (std::string line; std::getline(lines, line);) {
    std::vector<std::string> parts;
    boost::split(parts, line, [](char letter) { return letter == '\t'; });
    std::ranges::transform(parts, parts.begin(), replay::printable);
    print_line(is_terminal ? boost::join(parts, "\t") : line);
  }
}

int show_diff(const DiffOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  const std::string sandbox = SandboxNames(client).resolve(options.sandbox);
  const Json files =
      with_progress("Comparing", [&] { return diff_of_steps(client, sandbox, options); });
  if (options.json) {
    print_json(files);
    return 0;
  }
  const std::map<Json, std::string> letters{{"added", "A "}, {"modified", "M "}, {"removed", "D "}};
  for (const Json& file : files) {
    const std::string path =
        protocol::name_from_text(file.at("path").get<std::string>()).value_or("");
    options.names_only ? print_line(letters.at(file.at("status")) + replay::printable(path))
                       : print_patch(patch_of_file(file));
  }
  return 0;
}

}  // namespace

void add_diff_command(CLI::App& app, Action& chosen) {
  ClientCommand<DiffOptions> command(app, chosen, "diff", "Show how files differ between two steps",
                                     show_diff);
  DiffOptions& options = *command.options;
  command.add_sandbox()->required();
  command.add("from", "STEP", options.from, "The earlier step")->required();
  command.add("to", "STEP", options.to,
              "By default the current step, or the disk of a sandbox that does not run");
  command.add("--path", "PATH", options.path, "Only this file or folder, from the guest's root");
  command.app.add_flag("--name-only", options.names_only,
                       "Print only the paths, each after A, M or D");
  command.add_json();
}

}  // namespace airlock::cli
