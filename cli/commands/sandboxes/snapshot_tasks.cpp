#include <boost/algorithm/string/replace.hpp>

#include "cli/client/operations.hpp"
#include "cli/client/remote_command.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/commands/sandboxes/sandbox_tasks.hpp"
#include "cli/terminal/progress.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"
#include "replay-tools/text.hpp"

namespace airlock::cli {
namespace {

std::string snapshot_path(const std::string& sandbox, const std::string& snapshot) {
  return sandbox_path(sandbox) + "/snapshots/" + snapshot;
}

Json settings_of_child(const CopyingOptions& options, int number) {
  const auto numbered = [&](std::vector<std::string> texts) {
    for (std::string& text : texts) boost::replace_all(text, "{n}", std::to_string(number));
    return texts;
  };
  Json child{{"metadata", metadata_from_flags(numbered(options.labels))},
             {"env", environment_from_flags(numbered(options.env))}};
  if (options.name) child["name"] = numbered({*options.name}).front();
  return child;
}

void require_free_names(ApiClient& client, const Json& children) {
  std::set<std::string> taken;
  client.for_each("/v1/sandboxes",
                  [&](const Json& sandbox) { taken.insert(sandbox_name(sandbox)); });
  for (const Json& child : children) {
    const std::string name = child.at("name");
    if (name.empty() || taken.insert(name).second) continue;
    throw Failure(Errc::conflict, "two sandboxes would have the name '" + name +
                                      "'; choose another, or put {n} in it");
  }
}

}  // namespace

int fork_sandbox(const CopyingOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  const std::string parent = SandboxNames(client).resolve(options.sandbox);
  Json request{{"count", options.count}};
  if (options.name || !options.labels.empty() || !options.env.empty()) {
    for (int number = 1; number <= options.count; ++number)
      request["children"].push_back(settings_of_child(options, number));
  }
  if (options.name) require_free_names(client, request["children"]);
  if (options.lifetime) request["lifetime"] = *options.lifetime;
  if (options.step) request.update({{"at", options.step}, {"disk_only", options.disk_only}});
  const std::vector<Json> children =
      with_progress("Forking", [&] { return fork_children(client, parent, request); });
  if (options.json) print_json(children);
  int status = 0;
  for (const Json& child : children) {
    const std::string id = child.at("id");
    if (!options.json) print_line(id);
    if (child.at("state") != "failed") continue;
    complain(id + " failed" + why_not_running(child));
    status = 1;
  }
  return status;
}

int take_snapshot(const CopyingOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  const std::string sandbox = SandboxNames(client).resolve(options.sandbox);
  const Json operation = with_progress("Taking a snapshot", [&] {
    return perform_action(client, sandbox, "checkpoint", {{"label", options.label}});
  });
  const std::string id = operation.at("result").at("controller_response").at("snapshot_id");
  options.json ? print_json(client.call({"GET", snapshot_path(sandbox, id)})) : print_line(id);
  return 0;
}

int list_snapshots(const CopyingOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  SandboxNames names(client, SandboxNames::Among::deleted_too);
  std::string lack;
  const std::vector<Json> snapshots =
      client.list((options.sandbox.empty() ? "/v1" : sandbox_path(names.resolve(options.sandbox))) +
                      "/snapshots",
                  &lack);
  std::vector<TableRow> rows{{"ID", "SANDBOX", "TEMPLATE", "CREATED", "OWN", "SHARED", "LABEL"}};
  for (const Json& snapshot : snapshots) {
    const Json& tier = snapshot.at("retention_tier");
    const Json label =
        tier.is_null() ? snapshot.at("label") : Json('(' + tier.get<std::string>() + ')');
    rows.push_back({snapshot.at("id"), short_id(snapshot.at("sandbox_id").get<std::string>()),
                    snapshot.at("template"), time_since(snapshot.at("created_at")),
                    mebibytes_cell(snapshot.value("own_bytes", Json())),
                    mebibytes_cell(snapshot.value("shared_bytes", Json())),
                    label.is_string() ? label.get<std::string>() : ""});
  }
  options.json ? print_json(snapshots) : print_table(std::move(rows));
  if (!lack.empty()) complain(lack);
  return lack.empty() ? 0 : 1;
}

int remove_snapshots(const CopyingOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  const std::vector<Json> known = client.list("/v1/snapshots");
  int status = 0;
  for (const std::string& id : options.snapshots) {
    try {
      const auto found =
          std::ranges::find_if(known, [&](const Json& each) { return each.at("id") == id; });
      if (found == known.end()) throw Failure(Errc::not_found, "there is no snapshot '" + id + "'");
      client.call({"DELETE", snapshot_path(found->at("sandbox_id"), id)});
      print_line(id);
    } catch (const Failure& failure) {
      complain(failure.what());
      status = 1;
    }
  }
  return status;
}

int roll_back(const CopyingOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  const std::string sandbox = SandboxNames(client).resolve(options.sandbox);
  const Json operation = with_progress("Rolling back", [&] {
    return perform_action(client, sandbox, "rollback",
                          {{"snapshot_name", options.snapshots.at(0)}, {"auto_restart", true}});
  });
  options.json ? print_json(operation) : print_line(replay::printable(options.sandbox));
  if (operation.at("result").at("state") == "running") return 0;
  complain("it was rolled back, but does not run" +
           why_not_running(client.call({"GET", sandbox_path(sandbox)})));
  return 1;
}

}  // namespace airlock::cli
