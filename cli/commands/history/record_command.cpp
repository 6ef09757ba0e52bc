#include <fmt/core.h>

#include "cli/client/operations.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/flags/client_command.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"
#include "replay-tools/summary.hpp"
#include "replay-tools/text.hpp"

namespace airlock::cli {
namespace {

struct RecordOptions {
  std::string data_dir;
  std::string sandbox;
  std::optional<std::uint32_t> step;
  bool json = false;
};

constexpr std::size_t indented_levels_max = 20;

std::string tell_entry(const Json& entry) {
  const std::string kind = entry.value("kind", "");
  const std::string path = entry.value("path", "");
  const std::string text = entry.value("text", "");
  const auto count = entry.value("count", std::uint64_t{0});
  if (kind == "started") {
    return fmt::format("{}$ {}{}", entry.value("user", ""),
                       replay::command_line(entry.value("argv", std::vector{path})),
                       entry.value("is_cut", false) ? " ..." : "");
  }
  if (kind == "ended" && entry.contains("signal"))
    return "ended by signal " + entry["signal"].dump();
  if (kind == "ended") return fmt::format("exited with {}", entry.value("code", 0));
  if (kind == "moved") return "moved " + entry.value("from", "") + " to " + path;
  if (kind == "tcp" || kind == "udp")
    return fmt::format("{} to {} port {}", kind, entry.value("address", ""),
                       entry.value("port", 0));
  if (kind == "input")
    return fmt::format("got {} bytes of input{}{}", count, text.empty() ? "" : ": ", text);
  if (kind == "mask") return "had the value of " + text + " masked";
  if (kind == "module") return "loaded the kernel module " + text;
  if (kind == "probe") return "loaded a BPF program that can watch the kernel";
  if (kind == "gap") return text.empty() ? fmt::format("GAP of {} entries", count) : "GAP: " + text;
  return kind == "mount" ? "asked for a mount on " + path : kind + ' ' + path;
}

/// Indents each entry by how far its program is from a command.
class RecordPrinter {
 public:
  void print(const Json& entry) {
    if (const std::string source = entry.at("source"); source != source_) {
      source_ = source;
      print_line("== " + replay::printable(source));
    }
    const auto program = entry.value("program", std::uint64_t{0});
    const bool starts = entry.value("kind", "") == "started";
    if (starts) levels_[program] = levels_[entry.value("parent", std::uint64_t{0})] + 1;
    const std::size_t level = std::min(levels_[program] - (starts ? 1 : 0), indented_levels_max);
    print_line(fmt::format("{:>7} {}{}", entry.contains("pid") ? entry["pid"].dump() : "",
                           std::string(2 * level, ' '), replay::printable(tell_entry(entry))));
  }

 private:
  std::string source_;
  std::map<std::uint64_t, std::size_t> levels_;
};

int show_record(const RecordOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  const std::string sandbox =
      sandbox_path(SandboxNames(client, SandboxNames::Among::deleted_too).resolve(options.sandbox));
  std::string first = sandbox + "/record?limit=1000";
  if (options.step) {
    const Json step = client.call({"GET", fmt::format("{}/steps/{}", sandbox, *options.step)});
    first += "&from=" + step.at("record_from").dump() + "&until=" + step.at("record_until").dump();
  }
  RecordPrinter printer;
  for (std::string target = first; !target.empty();) {
    const Json page = client.call({"GET", target});
    for (const Json& entry : page.at("data"))
      options.json ? print_line(entry.dump(-1, ' ', true)) : printer.print(entry);
    const Json& cursor = page.at("next_cursor");
    target = cursor.is_null() ? "" : first + "&cursor=" + cursor.get<std::string>();
  }
  return 0;
}

}  // namespace

void add_record_command(CLI::App& app, Action& chosen) {
  ClientCommand<RecordOptions> command(
      app, chosen, "record",
      "Show the programs, changed paths and connections of a sandbox's commands", show_record);
  command.add_sandbox()->required();
  command.add("--step", "STEP", command.options->step, "Only what has happened in this step");
  command.app.add_flag("--json", command.options->json, "Print one JSON object for each entry");
}

}  // namespace airlock::cli
