#include <fmt/core.h>

#include "cli/client/api_client.hpp"
#include "cli/flags/api_subcommand.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"
#include "events/ids.hpp"
#include "service/access/tenant_requests.hpp"

namespace airlock::cli {
namespace {

constexpr const char* tokens_path = "/admin/api/v1/tokens";
constexpr const char* tenants_path = "/admin/api/v1/tenants";

struct AccessOptions {
  std::string data_dir;
  bool as_json = false;
  std::optional<std::string> tenant;
  std::string role = "member";
  std::optional<std::string> name;
  std::optional<std::string> expires_in;
  std::string token;
  bool keeps_descendants = false;
  bool revokes_descendants = false;
  std::map<std::string, std::string> limits;
  std::optional<bool> steps;
  std::optional<bool> records_input;
};

using AccessWork = void (*)(ApiClient&, const AccessOptions&);

std::string cell_for(const Json& value) {
  if (value.is_null()) return "-";
  return value.is_string() ? value.get<std::string>() : to_text(value);
}

void print_new_token(ApiClient& client, const AccessOptions& options) {
  const Json made = client.call({"POST",
                                 tokens_path,
                                 {{"tenant", options.tenant},
                                  {"role", options.role},
                                  {"name", options.name},
                                  {"expires_in", options.expires_in}}});
  if (made.at("tenant") == default_tenant && made.at("role") == "administrator") {
    complain("this is an operator's token, with power over every tenant");
  }
  fmt::print("{}\n", options.as_json ? to_text(made) : made.at("token").get<std::string>());
}

void print_tokens(ApiClient& client, const AccessOptions& options) {
  const Json tokens = client.call({"GET", tokens_path}).at("data");
  if (options.as_json) return fmt::print("{}\n", to_text(tokens));
  std::vector<std::vector<std::string>> rows{
      {"ID", "TENANT", "ROLE", "NAME", "CREATED", "EXPIRES", "REVOKED"}};
  for (const Json& token : tokens) {
    rows.emplace_back();
    for (const char* field :
         {"id", "tenant", "role", "name", "created_at", "expires_at", "revoked_at"}) {
      rows.back().push_back(cell_for(token.at(field)));
    }
  }
  print_table(rows);
}

void revoke_named_token(ApiClient& client, const AccessOptions& options) {
  const std::string id = CLI::detail::trim_copy(options.token);
  // A leaked token may be known only by its secret. That goes in the body, never in the URL.
  const Json body = is_id(id, id_prefix::token) ? Json() : Json{{"token", id}};
  const std::string query = options.keeps_descendants ? "?descendants=keep" : "";
  const Json revoked = body.is_null()
                           ? client.call({"DELETE", tokens_path + ('/' + id + query)})
                           : client.call({"POST", tokens_path + (":revoke" + query), body});
  fmt::print("{}\n", options.as_json ? to_text(revoked) : revoked.at("id").get<std::string>());
}

// Ignore SPACE_API_TOKEN: it may hold the leaked token, or one that was replaced long ago.
int rotate_first_token(const AccessOptions& options) {
  const DataDirectory data(options.data_dir);
  const std::string query = options.revokes_descendants ? "?descendants=revoke" : "";
  ApiClient(require_server(data), nullptr).call({"POST", tokens_path + (":rotate" + query)});
  fmt::print("{}\n", require_server(data).token);
  complain("the old token has ended; in shells that have it, run again: eval \"$(airlock env)\"");
  return 0;
}

void print_tenant_rows(const Json& tenants) {
  std::vector<std::vector<std::string>> rows{
      {"NAME", "SANDBOXES", "MAX", "MEMORY MIB", "MAX", "REQUESTS/S MAX", "DISK MIB MAX"}};
  for (const Json& tenant : tenants) {
    const Json& limits = tenant.at("limits");
    rows.push_back({tenant.at("name"), cell_for(tenant.at("sandboxes")),
                    cell_for(limits.at("sandboxes")), cell_for(tenant.at("memory_mib")),
                    cell_for(limits.at("memory_mib")), cell_for(limits.at("requests_per_second")),
                    cell_for(limits.value("disk_mib", Json()))});
  }
  print_table(rows);
}

void print_tenants(ApiClient& client, const AccessOptions& options) {
  const Json tenants = client.call({"GET", tenants_path}).at("data");
  options.as_json ? fmt::print("{}\n", to_text(tenants)) : print_tenant_rows(tenants);
  if (!tenants.empty() && tenants[0].contains("missing_nodes"))
    complain("the counts lack nodes that are down: " + to_text(tenants[0].at("missing_nodes")));
}

void change_tenant(ApiClient& client, const AccessOptions& options) {
  Json limits = Json::object();
  for (const auto& [limit, text] : options.limits) {
    if (!text.empty()) limits[limit] = text == "none" ? Json() : Json(std::stoll(text));
  }
  const std::string name = tenant_name_from(options.tenant.value());
  // Limits can be set even if the list fails.
  Result<bool> is_new = attempt([&] {
    const Json known = client.call_once({"GET", tenants_path}).at("data");
    return std::ranges::none_of(known, [&](const Json& each) { return each.at("name") == name; });
  });
  Json changes{{"limits", limits}};
  if (options.steps) changes["default_steps"] = *options.steps;
  if (options.records_input) changes["record_input"] = *options.records_input;
  const Json tenant = client.call({"PATCH", tenants_path + ('/' + name), changes});
  if (is_new.error() == nullptr && is_new.value()) complain("made the new tenant " + name);
  options.as_json ? fmt::print("{}\n", to_text(tenant)) : print_tenant_rows(Json::array({tenant}));
}

std::string plain_limit(std::string text) {
  text = CLI::detail::to_lower(CLI::detail::trim_copy(text));
  const bool is_number = !text.empty() && text.size() < 10 &&
                         text.find_first_not_of("0123456789") == std::string::npos;
  if (!is_number && text != "none") throw CLI::ValidationError("must be a whole number, or none");
  return text;
}

}  // namespace

void add_access_commands(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<AccessOptions>();
  const auto add = [&](CLI::App& group, const char* name, const char* help,
                       AccessWork work) -> CLI::App& {
    return add_api_subcommand(group, chosen, options, name, help, work);
  };

  CLI::App& token = *app.add_subcommand("token", "Create, list, revoke and rotate API tokens");
  CLI::App& create =
      add(token, "create", "Print a new token, which is never shown again", print_new_token);
  create.add_option("--tenant", options->tenant, "By default your own. A new name makes a tenant")
      ->type_name("NAME");
  create.add_option("--role", options->role, "What it may do")
      ->type_name("")
      ->capture_default_str()
      ->transform(CLI::IsMember({"administrator", "member", "auditor"}, CLI::ignore_case));
  create.add_option("--name", options->name, "Who has it, as the history will show")
      ->type_name("NAME");
  create
      .add_option("--expires,--expires-in", options->expires_in,
                  "How long it lasts, such as 12h or 90d")
      ->type_name("DURATION");
  add(token, "ls", "List tokens", print_tokens).alias("list");
  CLI::App& revoke =
      add(token, "revoke", "End a token, and all that descends from it", revoke_named_token);
  revoke.alias("rm")
      ->add_option("token", options->token, "Its id, or the token itself")
      ->required();
  revoke.add_flag("--keep-descendants", options->keeps_descendants,
                  "Leave the tokens that it has made");
  CLI::App& rotate = *token.add_subcommand("rotate", "Replace the token that `airlock env` prints");
  add_data_dir(rotate, options->data_dir, "Use the server that runs on this directory");
  rotate.add_flag("--revoke-descendants", options->revokes_descendants,
                  "Also end the tokens that it, its forerunners and --admin-token-file have made");
  rotate.callback(
      [options, &chosen] { chosen = [options] { return rotate_first_token(*options); }; });

  CLI::App& tenant = *app.add_subcommand("tenant", "List tenants, and set their limits");
  add(tenant, "ls", "List tenants with their use and limits", print_tenants).alias("list");
  CLI::App& set =
      add(tenant, "set", "Set a tenant's limits, and make it if it is new", change_tenant);
  set.add_option("name", options->tenant, "The tenant")->required();
  const auto add_limit = [&](const char* flag, const char* field, const char* help) {
    set.add_option(flag, options->limits[field], help)->type_name("N|none")->transform(plain_limit);
  };
  add_limit("--max-sandboxes", "sandboxes", "How many it may have, in any state");
  add_limit("--max-memory-mib", "memory_mib", "The memory of those that run or are paused");
  add_limit("--max-disk-mib", "disk_mib", "Its sandboxes, snapshots, output and templates");
  add_limit("--max-requests-per-second", "requests_per_second", "Over all its tokens");
  set.add_flag("--steps,!--no-steps", options->steps,
               "Whether its new sandboxes take steps, unless their create or template says");
  set.add_flag("--record-input,!--no-record-input", options->records_input,
               "Whether the record has the text that is sent to its commands and terminals");
}

}  // namespace airlock::cli
