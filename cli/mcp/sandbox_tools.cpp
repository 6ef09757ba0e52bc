#include "cli/client/operations.hpp"
#include "cli/commands/sandboxes/new_sandbox.hpp"
#include "cli/flags/network_flags.hpp"
#include "cli/mcp/tool.hpp"

namespace airlock::cli::mcp {
namespace {

constexpr std::size_t sandboxes_listed_max = 200;

/// The fields that are worth an assistant's attention.
Json summary_of(const Json& sandbox) {
  Json summary = Json::object();
  for (const char* field :
       {"id", "name", "state", "state_reason", "template", "machine", "parent_id", "created_at"}) {
    if (!sandbox.at(field).is_null()) summary[field] = sandbox[field];
  }
  return summary;
}

Json create_one(const ToolCall& call) {
  Json request{{"name", call.argument("name")},
               {"template", call.arguments.value("template", call.defaults.template_reference)},
               {"env", call.argument("env")},
               {"resources",
                {{"vcpu", call.argument("vcpu")}, {"memory_mib", call.argument("memory_mib")}}}};
  request.update(network_fields(call.defaults.network));
  if (call.arguments.contains("steps")) request["steps"] = call.argument("steps");
  const Json sandbox = create_running_sandbox(call.server, call.cancellation, request);
  try {
    if (call.defaults.host.requires_isolation) require_isolation(call.server, sandbox.at("id"));
    call.require_chosen_credentials(sandbox.at("id"));
  } catch (const Failure&) {
    perform_action(call.client, sandbox.at("id"), "delete");
    throw;
  }
  return summary_of(sandbox);
}

Json list_all(const ToolCall& call) {
  Json sandboxes = Json::array();
  std::size_t total = 0;
  call.client.for_each("/v1/sandboxes", [&](const Json& sandbox) {
    if (++total <= sandboxes_listed_max) sandboxes.push_back(summary_of(sandbox));
  });
  return {{"sandboxes", sandboxes}, {"total", total}};
}

Json change_state(const ToolCall& call, const std::string& id, const char* action) {
  return {{"id", id}, {"state", perform_action(call.client, id, action).at("result").at("state")}};
}

Json suspend_one(const ToolCall& call) { return change_state(call, call.sandbox(), "suspend"); }

Json delete_one(const ToolCall& call) { return change_state(call, call.sandbox(), "delete"); }

Json wake_one(const ToolCall& call) {
  const std::string id = call.sandbox();
  const Json state = call.client.call({"GET", sandbox_path(id)}).at("state");
  const bool boots = state == "stopped" || state == "failed";
  Json result = change_state(call, id, boots ? "start" : "wake");
  result["rebooted"] = boots;
  return result;
}

Json fork_one(const ToolCall& call) {
  Json children = Json::array();
  Json request{{"count", call.argument("count")}};
  if (call.arguments.contains("step")) request["at"] = call.argument("step");
  for (const Json& child : fork_children(call.client, call.sandbox(), request)) {
    children.push_back(summary_of(child));
  }
  return {{"sandboxes", children}};
}

}  // namespace

std::vector<Tool> sandbox_tools() {
  const Json one{{"sandbox", sandbox_schema()}};
  return {
      {"create_sandbox",
       "Start a sandbox: a Linux virtual machine of its own, for running code apart from the "
       "user's computer. Returns its id once it runs. Its files and processes last from call to "
       "call, so create one for a task and reuse it, and delete it at the end. The stock template "
       "is Debian with bash, Python 3, pip, git, curl and sudo. It has no network unless the user "
       "has set that up.",
       Effect::adds,
       {{"name", text_schema("A unique name, which other tools take in place of the id.")},
        {"template", text_schema("The template to make it from. Usually left out.")},
        {"env", environment_schema()},
        {"steps",
         {{"type", "boolean"},
          {"description",
           "Keep a step after each command and change of files, so that rewind_sandbox can undo "
           "it."}}},
        {"vcpu", integer_schema("Processors. Default: the template's.", 1, 32)},
        {"memory_mib", integer_schema("Memory in MiB. Default: the template's.", 128, 1 << 20)}},
       {},
       create_one},
      {"list_sandboxes",
       "List the newest 200 sandboxes, with their ids, names and states. Some may belong to other "
       "people or tasks.",
       Effect::reads,
       Json::object(),
       {},
       list_all},
      {"suspend_sandbox",
       "Put a sandbox on disk and free its memory. Nothing is lost: wake_sandbox lets its "
       "processes go on where they were. Until then it runs no commands.",
       Effect::adds,
       one,
       {"sandbox"},
       suspend_one},
      {"wake_sandbox",
       "Make a sandbox run again. A suspended or paused one goes on where it was. A stopped or "
       "failed one boots from its disk, with its files but not its processes.",
       Effect::adds,
       one,
       {"sandbox"},
       wake_one},
      {"fork_sandbox",
       "Copy a sandbox with its files, memory and running processes. The copies are independent, "
       "and the original is not disturbed. Use it to try something risky, or several approaches "
       "from one prepared state. Returns the copies, each of which needs deleting in the end.",
       Effect::adds,
       {{"sandbox", sandbox_schema()},
        {"count", integer_schema("How many copies.", 1, 100, 1)},
        {"step",
         integer_schema("Copy it as it was at this step of list_steps. Default: as it is now.", 0,
                        INT32_MAX)}},
       {"sandbox"},
       fork_one},
      {"delete_sandbox",
       "Delete a sandbox for good, with its files and processes. Its forks live on.",
       Effect::may_destroy,
       one,
       {"sandbox"},
       delete_one}};
}

}  // namespace airlock::cli::mcp
