#include <fmt/core.h>

#include "cli/client/operations.hpp"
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

std::string stored_size(const Json& snapshot, const char* field) {
  const Json bytes = snapshot.value(field, Json());
  return bytes.is_null() ? "-" : fmt::format("{:.1f} MiB", bytes.get<double>() / (1024 * 1024));
}

}  // namespace

int fork_sandbox(const CopyingOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  const std::string parent = SandboxNames(client).resolve(options.sandbox);
  const std::vector<Json> children =
      with_progress("Forking", [&] { return fork_children(client, parent, options.count); });
  if (options.json) print_json(children);
  int status = 0;
  for (const Json& child : children) {
    const std::string id = child.at("id");
    if (!options.json) print_line(id);
    if (child.at("state") != "failed") continue;
    const Json& reason = child.at("state_reason");
    complain(id + " failed" + (reason.is_object() ? ": " + reason.value("message", "") : ""));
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
  const std::vector<Json> snapshots =
      client.list((options.sandbox.empty() ? "/v1" : sandbox_path(names.resolve(options.sandbox))) +
                  "/snapshots");
  std::vector<TableRow> rows{{"ID", "SANDBOX", "TEMPLATE", "CREATED", "OWN", "SHARED", "LABEL"}};
  for (const Json& snapshot : snapshots) {
    const Json& label = snapshot.at("label");
    rows.push_back({snapshot.at("id"), short_id(snapshot.at("sandbox_id").get<std::string>()),
                    snapshot.at("template"), time_since(snapshot.at("created_at")),
                    stored_size(snapshot, "own_bytes"), stored_size(snapshot, "shared_bytes"),
                    label.is_string() ? label.get<std::string>() : ""});
  }
  options.json ? print_json(snapshots) : print_table(std::move(rows));
  return 0;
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
  const Json reason = client.call({"GET", sandbox_path(sandbox)}).at("state_reason");
  complain("it was rolled back, but does not run" +
           (reason.is_object() ? ": " + reason.value("message", "") : ""));
  return 1;
}

}  // namespace airlock::cli
