#include <fmt/core.h>

#include "cli/client/api_client.hpp"
#include "cli/flags/subcommand.hpp"

namespace airlock::cli {

void add_console_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<EnvOptions>();
  CLI::App& console =
      *app.add_subcommand("console", "Print a link that signs you in to the web console");
  add_data_dir(console, options->data_dir,
               "The server's data directory, unless SPACE_API_URL is set");
  console.footer("The link works once, within five minutes.");
  console.callback([options, &chosen] {
    chosen = [options] {
      const Endpoint server = locate_server(options->data_dir);
      const Json link = ApiClient(server, nullptr).call({"POST", "/admin/api/v1/tokens:link"});
      // The ticket goes in the URL's fragment, which a browser never sends to a server.
      fmt::print("{}/console#ticket={}\n", server.api_url, link.at("ticket").get<std::string>());
      return 0;
    };
  });
}

}  // namespace airlock::cli
