// The tools for change tracking. Each user has at most one tracker, a daemon (daemon.hpp).

#include <unistd.h>

#include "guest/agent/refusal.hpp"
#include "guest/agent/tools/change_tracker.hpp"
#include "guest/agent/tools/daemon.hpp"
#include "guest/agent/tools/file_access.hpp"
#include "guest/agent/tools/file_tools.hpp"

namespace airlock::guest {
namespace {

using Json = nlohmann::json;

constexpr const char* tracker_name = "airlock-changes";
constexpr std::string_view not_tracking = "{\"enabled\":false}\n";

std::string tracker_address() { return tracker_name + ('-' + std::to_string(getuid())); }

/// Returns the tracker's answer; empty if there is no tracker, or if the query stopped it.
std::string ask_tracker(const Json& query) {
  return ask_daemon(tracker_address(), "change tracker", query);
}

// The tracker's main loop. It exits if a query has `rules` that differ from its own.
[[noreturn]] void serve(ChangeTracker& tracker, const std::string& rules, Descriptor listener) {
  for (;;) {
    try {
      tracker.run_until_readable(listener);
      const Descriptor client = accept_client(listener);
      if (!client.is_open()) continue;
      const Json query = read_query(client);
      if (query.value("rules", rules) != rules) {
        listener.close();  // First, so that the client finds the address free.
        _exit(0);
      }
      write_all(client.number(), tracker.journal().report(query));
    } catch (const std::exception& error) {
      report(error.what());
    }
  }
}

TrackingRules rules_from(const Tool& tool) {
  TrackingRules rules;
  for (const Json& root : tool.request.at("roots")) {
    rules.roots.push_back(without_final_slash(path_from(tool, root)));
    require_folder(rules.roots.back());
  }
  if (rules.roots.empty()) {
    for (const std::string& root : {tool.account.home, std::string("/tmp")}) {
      if (root != "/" && status_if_present(root)) rules.roots.push_back(root);
    }
  }
  for (const Json& glob : tool.request.at("include_globs")) {
    rules.include_globs.push_back(bytes_of_name(glob));
  }
  for (const Json& glob : tool.request.at("exclude_globs")) {
    rules.exclude_globs.push_back(bytes_of_name(glob));
  }
  return rules;
}

void start_tracker(ChangeTracker& tracker, const std::string& rules) {
  Descriptor listener = claim_address(tracker_address());
  if (!listener.is_open()) throw Refused("conflict", "another request is enabling change tracking");
  if (fork_daemon(tracker_name)) serve(tracker, rules, std::move(listener));
}

}  // namespace

Json enable_tracking(const Tool& tool) {
  const TrackingRules rules = rules_from(tool);
  // Made before the old tracker is stopped, so that a failure here leaves that one running.
  ChangeTracker tracker(rules);
  const Json query{{"rules", rules.text()}, {"since_ms", INT64_MAX}};
  std::string answer = ask_tracker(query);
  if (answer.empty()) {
    start_tracker(tracker, rules.text());
    answer = tracker.journal().report(query);
  }
  write_all(tool.pipe, answer);
  return Json::object();
}

Json disable_tracking(const Tool& /*tool*/) {
  ask_tracker({{"rules", ""}});
  return Json::object();
}

Json send_tracked_changes(const Tool& tool) {
  const std::string answer = ask_tracker(tool.request.at("query"));
  write_all(tool.pipe, answer.empty() ? not_tracking : std::string_view(answer));
  return Json::object();
}

}  // namespace airlock::guest
