#include <fmt/core.h>

#include <thread>

#include "cli/client/api_client.hpp"
#include "cli/flags/api_subcommand.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"

namespace airlock::cli {
namespace {

constexpr const char* nodes_path = "/admin/api/v1/nodes";
constexpr std::chrono::milliseconds drain_poll_interval{250};
// An empty node counts one sandbox, until etcd has confirmed that none is on its way.
constexpr std::chrono::seconds quiet_start{1};
// Long enough for the only other node to restart.
constexpr std::chrono::seconds loneliness_max{10};

struct NodeOptions {
  std::string data_dir;
  bool as_json = false;
  std::string node;
  int timeout_seconds = 600;
};

Json all_nodes(ApiClient& client) { return client.call_once({"GET", nodes_path}).at("data"); }

std::string chosen_node(ApiClient& client, const NodeOptions& options) {
  if (!options.node.empty()) return options.node;
  for (const Json& node : all_nodes(client)) {
    if (node.at("self") == true) return node.at("name");
  }
  throw Failure(Errc::not_found, "this server is no member of its cluster; name a node");
}

std::string node_path(const std::string& name) { return fmt::format("{}/{}", nodes_path, name); }

void print_nodes(ApiClient& client, const NodeOptions& options) {
  Json nodes = all_nodes(client);
  for (Json& node : nodes) {
    if (node.at("state") != "down") node = client.call_once({"GET", node_path(node.at("name"))});
  }
  if (options.as_json) return print_json(nodes);
  std::vector<TableRow> rows{{"NAME", "STATE", "SANDBOXES", "RUNNING", "UNSHIPPED", "FREE MIB",
                              "FORMAT", "MAX FORMAT", "URL", "TROUBLE"}};
  for (const Json& node : nodes) {
    TableRow& row = rows.emplace_back();
    for (const char* field :
         {"name", "state", "sandboxes", "running", "unshipped", "free_memory_mib", "cluster_format",
          "max_format", "url", "trouble"}) {
      const Json value = node.value(field, Json("-"));
      row.push_back(value.is_null()     ? "-"
                    : value.is_string() ? value.get<std::string>()
                                        : to_text(value));
    }
  }
  print_table(rows);
}

std::string drain_progress(const Json& node) {
  const Json& trouble = node.at("trouble");
  if (node.at("state") == "down") return trouble;
  return fmt::format("sandboxes left on {}: {}, with a VM: {}{}",
                     node.at("name").get<std::string>(), node.at("sandboxes").get<int>(),
                     node.at("running").get<int>(),
                     trouble.is_null() ? "" : "; held up: " + trouble.get<std::string>());
}

/// While etcd is down the node's state is unknown, but the drain may still continue.
bool has_nowhere_to_go(ApiClient& client) try {
  return std::ranges::none_of(all_nodes(client),
                              [](const Json& node) { return node.at("state") == "up"; });
} catch (const Failure& failure) {
  if (failure.code() != Errc::service_unavailable) throw;
  return false;
}

void drain_node(ApiClient& client, const NodeOptions& options) {
  const std::string name = chosen_node(client, options);
  const auto start = std::chrono::steady_clock::now();
  auto had_company_at = start;
  std::string shown;
  Json node = client.call_once({"POST", node_path(name) + ":drain"});
  for (; node.at("sandboxes") != 0; node = client.call({"GET", node_path(name)})) {
    if (node.at("state") == "up") {
      throw Failure(Errc::conflict, name + " has been resumed or restarted before it was empty");
    }
    const auto now = std::chrono::steady_clock::now();
    const std::string progress = drain_progress(node);
    if (now - start >= quiet_start && progress != shown) complain(shown = progress);
    if (!has_nowhere_to_go(client)) had_company_at = now;
    const bool is_late = options.timeout_seconds != 0 &&
                         now - start >= std::chrono::seconds(options.timeout_seconds);
    if (is_late || now - had_company_at >= loneliness_max) {
      throw Failure(Errc::not_ready,
                    fmt::format("{}; it goes on draining until `airlock node resume {}`",
                                is_late ? name + " is not empty yet"
                                        : "no other node can take the sandboxes of " + name,
                                name));
    }
    std::this_thread::sleep_for(drain_poll_interval);
  }
  if (options.as_json) return print_json(node);
  fmt::print("{} is empty, and takes no sandbox until it is resumed\n", name);
}

void resume_node(ApiClient& client, const NodeOptions& options) {
  const std::string name = chosen_node(client, options);
  const Json node = client.call_once({"POST", node_path(name) + ":resume"});
  if (options.as_json) return print_json(node);
  fmt::print("{} takes sandboxes again\n", name);
}

void forget_node(ApiClient& client, const NodeOptions& options) {
  const Json forgotten = client.call_once({"POST", node_path(options.node) + ":forget"});
  if (options.as_json) return print_json(forgotten);
  fmt::print("{} is forgotten; sandboxes that go on elsewhere from their last upload: {}\n",
             options.node, forgotten.at("sandboxes").get<int>());
}

std::string plain_node_name(const std::string& text) {
  std::string name = CLI::detail::trim_copy(text);
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  };
  if (name.empty() || !std::ranges::all_of(name, is_plain)) {
    throw CLI::ValidationError("must be a node's name, as `airlock node ls` shows it");
  }
  return name;
}

}  // namespace

void add_node_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<NodeOptions>();
  CLI::App& group = *app.add_subcommand("node", "List, drain and give up the nodes of a cluster");
  const auto add = [&](const char* name, const char* help,
                       void (*work)(ApiClient&, const NodeOptions&)) -> CLI::App& {
    return add_api_subcommand(group, chosen, options, name, help, work);
  };
  const auto add_node = [&](CLI::App& command, const char* help) {
    return command.add_option("node", options->node, help)->transform(plain_node_name);
  };
  const char* optional_node = "Its name; by default the server that is spoken to";

  add("ls", "List the nodes", print_nodes).alias("list");
  CLI::App& drain =
      add("drain", "Move all sandboxes off a node, and wait until it is empty", drain_node);
  add_node(drain, optional_node);
  drain.add_option("--timeout", options->timeout_seconds, "How long to wait; 0 is without end")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("SECONDS")
      ->capture_default_str();
  add_node(add("resume", "End a drain, so that a node takes sandboxes again", resume_node),
           optional_node);
  add_node(
      add("forget", "Give up a lost node: its sandboxes go on from their last upload", forget_node),
      "Its name")
      ->required();
}

}  // namespace airlock::cli
