#include "cli/client/steps.hpp"
#include "cli/mcp/tool.hpp"
#include "replay-tools/text.hpp"

namespace airlock::cli::mcp {
namespace {

constexpr std::size_t step_summary_bytes_max = 300;
constexpr std::size_t shown_diff_bytes_max = 64 * 1024;
constexpr std::size_t named_files_max = 200;

Json list_kept_steps(const ToolCall& call) {
  Json steps = Json::array();
  Json current;
  for (const Json& step : steps_of(call.client, call.sandbox())) {
    std::string after = summary_of_step(step).substr(0, step_summary_bytes_max);
    after.resize(after.size() - replay::unfinished_character_bytes(after));
    steps.push_back({{"step", step.at("number")},
                     {"from", step.at("parent")},
                     {"after", after},
                     {"exit_code", exit_code_of_step(step)}});
    if (step.at("current")) current = step["number"];
  }
  return {{"steps", steps}, {"current_step", current}};
}

Json diff_two(const ToolCall& call) {
  const DiffRequest asked{call.arguments.at("from"),
                          call.argument("to").get<std::optional<std::uint32_t>>(),
                          call.arguments.value("path", "/")};
  std::string diff;
  Json left_out = Json::array();
  for (const Json& file : diff_of_steps(call.client, call.sandbox(), asked)) {
    const std::string patch = patch_of_file(file);
    if (diff.size() + patch.size() <= shown_diff_bytes_max) {
      diff += patch;
    } else if (file.at("path") == asked.path) {
      diff = patch.substr(0, patch.rfind('\n', shown_diff_bytes_max) + 1) + "[the rest is cut]\n";
    } else if (left_out.size() < named_files_max) {
      left_out.push_back(file.at("path"));
    }
  }
  return {{"diff", diff}, {"files_left_out", left_out}};
}

Json rewind_one(const ToolCall& call) {
  const std::string id = call.sandbox();
  perform_action(call.client, id, "rewind", {{"step", call.argument("step")}});
  const Json sandbox = call.client.call({"GET", sandbox_path(id)});
  return {{"id", id},
          {"state", sandbox.at("state")},
          {"current_step", sandbox.at("current_step")},
          {"previous_step", sandbox.at("previous_step")}};
}

}  // namespace

std::vector<Tool> step_tools() {
  return {{"list_steps",
           "List the steps of a sandbox that was created with `steps`. Each is the whole sandbox "
           "as it was after a command or a change of files. Step 0 is the sandbox as created.",
           Effect::reads,
           {{"sandbox", sandbox_schema()}},
           {"sandbox"},
           list_kept_steps},
          {"diff_steps",
           "Show how files differ between two steps, as a unified diff of up to 64 KiB. It names "
           "up to 200 files that did not fit; ask again with the path of one.",
           Effect::reads,
           {{"sandbox", sandbox_schema()},
            {"from", integer_schema("The earlier step.", 0, INT32_MAX)},
            {"to", integer_schema("The later step. Default: the present.", 0, INT32_MAX)},
            {"path", text_schema("Only this file or folder. It starts with a slash.")}},
           {"sandbox", "from"},
           diff_two},
          {"rewind_sandbox",
           "Return a sandbox to one of its steps: its files, memory and running processes. What it "
           "has sent over the network is not undone. To undo the rewind, rewind to previous_step.",
           Effect::may_destroy,
           {{"sandbox", sandbox_schema()},
            {"step", integer_schema("Its number in list_steps.", 0, INT32_MAX)}},
           {"sandbox", "step"},
           rewind_one}};
}

}  // namespace airlock::cli::mcp
