#include <fmt/format.h>

#include "cli/flags/api_subcommand.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/terminal.hpp"

namespace airlock::cli {
namespace {

struct WebhookOptions {
  std::string data_dir;
  std::string subject;  ///< A URL, or an id.
  std::vector<std::string> types;
  std::vector<std::string> labels;
  bool as_json = false;
};

void create_webhook(ApiClient& client, const WebhookOptions& options) {
  const Json made = client.call({"POST",
                                 "/v1/webhooks",
                                 {{"url", options.subject},
                                  {"types", options.types},
                                  {"labels", metadata_from_flags(options.labels)}}});
  options.as_json ? print_json(made)
                  : print_table({{"ID", "SECRET"}, {made.at("id"), made.at("secret")}});
}

void list_webhooks(ApiClient& client, const WebhookOptions& options) {
  const Json webhooks = client.call({"GET", "/v1/webhooks"}).at("data");
  std::vector<TableRow> rows{{"ID", "ORIGIN", "TYPES", "LABELS", "STATE"}};
  for (const Json& webhook : webhooks) {
    const auto types = webhook.at("types").get<std::vector<std::string>>();
    std::vector<std::string> labels;
    for (const auto& [key, value] : webhook.at("labels").items())
      labels.push_back(key + '=' + value.get<std::string>());
    std::string state = webhook.at("state");
    if (const Json& failure = webhook.at("failure"); !failure.is_null())
      state += ": " + failure.get<std::string>();
    rows.push_back({webhook.at("id"), webhook.at("origin"),
                    types.empty() ? "all" : fmt::to_string(fmt::join(types, ",")),
                    fmt::to_string(fmt::join(labels, ",")), state});
  }
  options.as_json ? print_json(webhooks) : print_table(std::move(rows));
}

void remove_webhook(ApiClient& client, const WebhookOptions& options) {
  client.call({"DELETE", "/v1/webhooks/" + url_escaped(options.subject)});
  options.as_json ? print_json({{"id", options.subject}}) : print_line(options.subject);
}

}  // namespace

void add_webhook_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<WebhookOptions>();
  CLI::App& group =
      *app.add_subcommand("webhook", "Have the events of all sandboxes sent to a URL");
  CLI::App& create =
      add_api_subcommand(group, chosen, options, "create",
                         "Make a webhook, and print its id and its secret", create_webhook);
  create.add_option("url", options->subject, "Where to send the events")
      ->type_name("URL")
      ->required();
  create.add_option("--type", options->types, "Only such events, as in sandbox.deleted")
      ->type_name("TYPE,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  create.add_option("-l,--label", options->labels, "Only of sandboxes with this label; repeatable")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  add_api_subcommand(group, chosen, options, "ls", "List the webhooks", list_webhooks)
      .alias("list");
  add_api_subcommand(group, chosen, options, "rm", "Remove a webhook", remove_webhook)
      .add_option("id", options->subject, "As `webhook ls` shows it")
      ->type_name("ID")
      ->required();
}

}  // namespace airlock::cli
