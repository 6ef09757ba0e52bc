#include <fmt/core.h>

#include "cli/mcp/tool.hpp"
#include "cli/mcp/working_folder.hpp"
#include "cli/remote_command.hpp"
#include "events/support/crypto.hpp"

namespace airlock::cli::mcp {
namespace {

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

Json collect_outcome(RemoteCommand& command, std::size_t bytes_max) {
  BoundedOutput out(bytes_max);
  BoundedOutput err(bytes_max);
  const Json ending = command.follow([&](const Json& event) {
    const Json& type = event.at("type");
    if (type != "stdout" && type != "stderr") return;
    (type == "stdout" ? out : err)
        .append(from_base64(event.at("data_base64").get_ref<const std::string&>()).value());
  });
  Json outcome{
      {"exit_code", ending.at("exit_code")},
      {"stdout", out.text()},
      {"stderr", err.text()},
      {"truncated", out.is_cut() || err.is_cut() || ending.value("output_truncated", false)}};
  if (ending.at("status") == "timed_out") {
    outcome["error"] = "the command timed out, and was killed; timeout_seconds can be raised";
  } else if (ending.contains("reason")) {
    outcome["error"] = "the command was ended: " + ending.value("reason", "");
  }
  return outcome;
}

Json run_shell_command(const ToolCall& call) {
  const std::string sandbox = call.sandbox();
  const Json cwd = call.arguments.contains("cwd")
                       ? Json(whole_path(call, sandbox, call.arguments.at("cwd")))
                       : Json(call.defaults.cwd);
  const Json request{{"command", Json::array({"/bin/sh", "-c", call.argument("command")})},
                     {"cwd", cwd},
                     {"user", call.user()},
                     {"env", call.argument("env")},
                     {"timeout", call.argument("timeout_seconds").dump() + 's'}};
  const std::string input = call.arguments.value("stdin", "");
  RemoteCommand command(call.server, call.cancellation, sandbox, request,
                        input.empty() ? RemoteCommand::Input::closed : RemoteCommand::Input::open);
  try {
    if (!input.empty()) command.feed(input);
    return collect_outcome(command, call.arguments.at("max_output_bytes"));
  } catch (const Stopped&) {
    command.kill();
    throw;
  }
}

}  // namespace

Tool command_tool() {
  return {
      "run_command",
      "Run a shell command in a sandbox, wait for it, and return its exit_code, stdout and stderr. "
      "Each call is a new /bin/sh, so files persist but `cd` and variables do not. There is no "
      "terminal. Long output keeps its start and its end; to see all of it, redirect it to a file "
      "and use read_file. To leave a server running, end the command with `>log 2>&1 &`.",
      Effect::may_destroy,
      {{"sandbox", sandbox_schema()},
       {"command", text_schema("A command line or script for /bin/sh -c.")},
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
