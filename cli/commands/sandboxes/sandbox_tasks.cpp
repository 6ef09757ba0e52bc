#include "cli/commands/sandboxes/sandbox_tasks.hpp"

#include <fmt/core.h>

#include "cli/client/operations.hpp"
#include "cli/client/remote_command.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/flags/network_flags.hpp"
#include "cli/terminal/progress.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"
#include "http/field.hpp"
#include "replay-tools/text.hpp"

namespace airlock::cli {
namespace {

/// Unlike the API's `idle_timeout`, it leaves a busy sandbox alone.
Json policy_for_idle_timeout(const std::string& timeout) {
  if (!http::parse_duration(timeout)) {
    throw Failure(Errc::invalid_request,
                  "--idle-timeout must be a positive number and one of s, m, h, d, as in 5m");
  }
  const Json stage{{"condition_set", "guest_activity"}, {"at", timeout}, {"action", "suspend"}};
  return {{"wake", {{"on", Json::array({"access"})}}},
          {"condition_sets", {{"guest_activity", {{"kind", "guest_activity"}}}}},
          {"stages", Json::array({stage})}};
}

Json create_request(const CreateOptions& options) {
  Json request{{"name", options.name},
               {"template", options.template_reference},
               {"snapshot", options.snapshot},
               {"env", environment_from_flags(options.env)}};
  request.update(network_fields(options.network));
  if (options.idle_timeout)
    request["auto_lifecycle"] = policy_for_idle_timeout(*options.idle_timeout);
  if (options.disk_only) request["disk_only"] = true;
  if (!options.snapshot && !options.template_reference) {
    const char* usual = std::getenv("SPACE_TEMPLATE");
    request["template"] = usual != nullptr && *usual != 0 ? usual : RunOptions().template_reference;
  }
  if (!options.labels.empty()) request["metadata"] = metadata_from_flags(options.labels);
  if (options.lifetime) request["lifetime"] = *options.lifetime;
  if (options.keeps_labels) request["keep"].push_back("metadata");
  if (options.keeps_network) request["keep"].push_back("network_policy");
  if (options.steps) request["steps"] = *options.steps;
  if (options.has_no_record) request["record"] = false;
  if (options.wakes_after_loss) request["wake_after_loss"] = true;
  request.update(size_fields(options.size));
  if (!options.volumes.is_null()) request["volumes"] = options.volumes;
  return request;
}

TableRow row_of_sandbox(const Json& sandbox, bool whole_id) {
  const std::string id = sandbox.at("id");
  std::string state = sandbox.at("state");
  if (const Json& reason = sandbox.at("state_reason"); reason.is_object()) {
    state += " (" + reason.value("code", "") + ')';
  }
  const Json& machine = sandbox.at("machine");
  // The name is last, where a long one pushes nothing else aside.
  return {whole_id ? id : short_id(id),
          sandbox.at("template"),
          state,
          machine.is_null() ? "" : machine.at("vcpu").dump(),
          machine.is_null() ? "" : machine.at("memory_mib").dump() + " MiB",
          time_since(sandbox.at("created_at")),
          sandbox_name(sandbox)};
}

std::string listing_path(ApiClient& client, const FilterFlags& filter, bool with_deleted) {
  SandboxNames names(client, SandboxNames::Among::deleted_too);
  return fmt::format("/v1/sandboxes?include_deleted={}{}", with_deleted,
                     filter_query(filter, names));
}

/// An action on one of several sandboxes.
struct BegunAction {
  std::string reference;
  std::string operation;
};

}  // namespace

int create_sandbox(const CreateOptions& options) try {
  const Json request = create_request(options);
  const Endpoint server = locate_server(options.data_dir);
  const Json sandbox = with_progress("Creating a sandbox", [&] {
    return create_running_sandbox(server, interruption(), request);
  });
  options.json ? print_json(sandbox) : print_line(sandbox.at("id").get<std::string>());
  return 0;
} catch (const Stopped&) {
  return interrupted_status();
}

int list_sandboxes(const ListOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  Json described = Json::array();
  std::vector<TableRow> rows{{"ID", "TEMPLATE", "STATE", "VCPU", "MEMORY", "CREATED", "NAME"}};
  const auto show = [&](const Json& sandbox) {
    const bool has_ended = sandbox.at("state") == "stopped" || sandbox.at("state") == "failed";
    if (has_ended && !options.all && !options.deleted && options.filter.states.empty()) return;
    if (options.quiet) return print_line(sandbox.at("id").get<std::string>());
    if (options.json) return described.push_back(sandbox);
    rows.push_back(row_of_sandbox(sandbox, options.whole_ids));
  };
  std::string lack;
  client.for_each(listing_path(client, options.filter, options.deleted), show, &lack);
  if (options.json) print_json(described);
  if (!options.json && !options.quiet) print_table(std::move(rows));
  if (!lack.empty()) complain(lack);
  return lack.empty() ? 0 : 1;
}

std::vector<Json> list_selected(ApiClient& client, const FilterFlags& filter) {
  return client.list(listing_path(client, filter, false));
}

int inspect_sandboxes(const Selection& selection) {
  ApiClient client(locate_server(selection.data_dir), nullptr);
  SandboxNames names(client);
  Json described = Json::array();
  for (const std::string& reference : selection.sandboxes) {
    try {
      described.push_back(client.call({"GET", sandbox_path(names.resolve(reference))}));
    } catch (const Failure& failure) {
      if (failure.code() != Errc::not_found && failure.code() != Errc::conflict) throw;
      complain(failure.what());
    }
  }
  print_json(described);
  return described.size() == selection.sandboxes.size() ? 0 : 1;
}

int act_on_sandboxes(const ActionOptions& options) {
  ApiClient client(locate_server(options.data_dir), nullptr);
  SandboxNames names(client);
  int status = 0;
  const auto report = [&](const std::string& reference, const Failure& failure) {
    // One that a filter has found may have reached the end of its lifetime since.
    if ((options.ignores_missing || !options.filter.is_empty()) &&
        failure.code() == Errc::not_found)
      return;
    complain(fmt::format("cannot {} {}: {}", options.action, reference, failure.what()));
    status = 1;
  };

  // Request every action before waiting for any, so that they run at the same time.
  std::vector<BegunAction> begun;
  std::vector<std::string> references = options.sandboxes;
  if (!options.filter.is_empty()) {
    for (const Json& sandbox : list_selected(client, options.filter))
      references.push_back(sandbox.at("id"));
  }
  for (const std::string& reference : references) {
    try {
      begun.push_back({reference, begin_action(client, names.resolve(reference), options.action)});
    } catch (const Failure& failure) {
      if (failure.code() == Errc::link_lost) throw;
      report(reference, failure);
    }
  }
  Json operations = Json::array();
  for (const BegunAction& each : begun) {
    try {
      operations.push_back(with_progress("Waiting for the " + options.action,
                                         [&] { return await_success(client, each.operation); }));
      if (!options.json) print_line(replay::printable(each.reference));
    } catch (const Failure& failure) {
      if (failure.code() == Errc::link_lost) throw;
      report(each.reference, failure);
    }
  }
  if (options.json) print_json(operations);
  return status;
}

}  // namespace airlock::cli
