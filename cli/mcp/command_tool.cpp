#include <fmt/core.h>

#include "base/crypto.hpp"
#include "cli/client/remote_command.hpp"
#include "cli/mcp/sleep_limit.hpp"
#include "cli/mcp/tool.hpp"
#include "cli/mcp/working_folder.hpp"
#include "replay-tools/text.hpp"

namespace airlock::cli::mcp {
namespace {

constexpr std::chrono::seconds progress_interval{1};
constexpr std::size_t progress_bytes_max = 200;

/// Keeps the start and the end of any amount of output.
class BoundedOutput {
 public:
  explicit BoundedOutput(std::size_t bytes_max)
      : head_max_(bytes_max / 2), tail_max_(bytes_max - head_max_) {}

  void append(std::string_view bytes) {
    const std::string_view early = bytes.substr(0, head_max_ - head_.size());
    head_ += early;
    tail_ += bytes.substr(early.size());
    if (tail_.size() <= tail_max_) return;
    omitted_ += tail_.size() - tail_max_;
    tail_.erase(0, tail_.size() - tail_max_);
  }

  [[nodiscard]] bool is_cut() const { return omitted_ != 0; }

  [[nodiscard]] std::string text() const {
    return head_ + (is_cut() ? fmt::format("\n[{} bytes left out]\n", omitted_) : "") + tail_;
  }

 private:
  std::size_t head_max_;
  std::size_t tail_max_;
  std::string head_;
  std::string tail_;
  std::uint64_t omitted_ = 0;
};

/// Both channels of a command. Its latest line is the call's progress.
class Transcript {
 public:
  Transcript(const ToolCall& call, std::size_t bytes_max)
      : call_(call), out_(bytes_max), err_(bytes_max) {}

  void take(const Json& event) {
    const Json& type = event.at("type");
    if (type != "stdout" && type != "stderr") return;
    const std::string bytes =
        from_base64(event.at("data_base64").get_ref<const std::string&>()).value();
    (type == "stdout" ? out_ : err_).append(bytes);
    report_last_line(bytes);
  }

  /// The result of a command that has not ended.
  [[nodiscard]] Json so_far() const {
    return {{"exit_code", nullptr},
            {"stdout", out_.text()},
            {"stderr", err_.text()},
            {"truncated", out_.is_cut() || err_.is_cut()}};
  }

  [[nodiscard]] Json outcome(const Json& ending) const {
    Json result = so_far();
    result["exit_code"] = ending.at("exit_code");
    if (ending.value("output_truncated", false)) result["truncated"] = true;
    if (ending.contains("late_session_id")) {
      result["note"] = "processes still hold the output, and what they print later is not shown";
    }
    if (ending.at("status") == "timed_out") {
      result["error"] = "the command timed out, and was killed; timeout_seconds can be raised";
    } else if (ending.contains("reason")) {
      result["error"] = "the command was ended: " + ending.value("reason", "");
    }
    return result;
  }

 private:
  void report_last_line(std::string_view bytes) {
    bytes = bytes.substr(0, bytes.find_last_not_of("\r\n") + 1);
    const auto now = std::chrono::steady_clock::now();
    if (bytes.empty() || now < reported_at_ + progress_interval) return;
    reported_at_ = now;
    const std::string_view line = bytes.substr(bytes.find_last_of("\r\n") + 1);
    call_.report_progress(replay::printable(line.substr(0, progress_bytes_max)));
  }

  const ToolCall& call_;
  BoundedOutput out_;
  BoundedOutput err_;
  std::chrono::steady_clock::time_point reported_at_;
};

Json run_shell_command(const ToolCall& call) {
  const std::string sandbox = call.sandbox();
  const Json cwd = call.arguments.contains("cwd")
                       ? Json(whole_path(call, sandbox, call.arguments.at("cwd")))
                       : Json(call.defaults.cwd);
  const Json shell = call.argument("shell");
  if (!shell.is_null() && call.arguments.contains("cwd"))
    throw Failure(Errc::invalid_request,
                  "in a shell, change the folder with `cd` and not with cwd");
  const Json script = call.argument("command");
  const Json request{{"command", shell.is_null() ? Json::array({"/bin/sh", "-c", script}) : script},
                     {"shell", shell},
                     {"cwd", cwd},
                     {"user", call.user()},
                     {"env", call.argument("env")},
                     {"timeout", call.argument("timeout_seconds").dump() + 's'}};
  const std::string input = call.arguments.value("stdin", "");
  const SleepLimit limit(call, sandbox,
                         std::chrono::seconds(call.arguments.at("timeout_seconds").get<int>()));
  Transcript transcript(call, call.arguments.at("max_output_bytes").get<std::size_t>());
  std::optional<RemoteCommand> command;
  try {
    command.emplace(call.server, call.cancellation, sandbox, request,
                    input.empty() ? RemoteCommand::Input::closed : RemoteCommand::Input::open);
    if (!input.empty()) command->feed(input);
    return transcript.outcome(command->follow([&](const Json& event) { transcript.take(event); }));
  } catch (const Stopped&) {
    if (!limit.is_exceeded()) {
      if (command) command->kill();
      throw;
    }
  }
  Json result = transcript.so_far();
  result["error"] =
      "the sandbox was paused or suspended before the command ended; after wake_sandbox the "
      "command goes on, under its timeout";
  return result;
}

}  // namespace

Tool command_tool() {
  return {
      "run_command",
      "Run a shell command in a sandbox, wait for it, and return its exit_code, stdout and stderr. "
      "Without `shell`, each call is a new /bin/sh, so files persist but `cd` and variables do "
      "not. There is no terminal. Long output keeps its start and its end; to see all of it, "
      "redirect it to a file and use read_file. To leave a server running, end the command with "
      "`>log 2>&1 &`.",
      Effect::may_destroy,
      {{"sandbox", sandbox_schema()},
       {"command", text_schema("A command line or script for /bin/sh -c.")},
       {"shell",
        text_schema("Any name, such as main. Calls with the same name run in bash, and keep their "
                    "folder, variables and functions.")},
       {"cwd",
        text_schema(
            "The folder to run in. Default: the one where all tools' relative paths start.")},
       {"stdin", text_schema("Text for its standard input, which is otherwise empty.")},
       {"env", environment_schema()},
       {"user", user_schema()},
       {"timeout_seconds",
        integer_schema("After this long, it and all that it started are killed.", 1, 3600, 60)},
       {"max_output_bytes",
        integer_schema("How much to return of each of stdout and stderr.", 2, 1 << 20, 16384)}},
      {"sandbox", "command"},
      run_shell_command};
}

}  // namespace airlock::cli::mcp
