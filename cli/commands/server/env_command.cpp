#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>

#include "cli/commands/commands.hpp"
#include "http/credentials.hpp"
#include "http/transport/syntax.hpp"
#include "server/server.hpp"

namespace airlock::cli {
namespace {

std::string shell_word(const std::string& text) {
  const bool plain = std::ranges::all_of(text, [](char character) {
    return std::isalnum(static_cast<unsigned char>(character)) != 0 ||
           std::string_view("_-.:/").find(character) != std::string_view::npos;
  });
  return plain ? text : '\'' + boost::replace_all_copy(text, "'", R"('\'')") + '\'';
}

}  // namespace

int execute(const EnvOptions& options) {
  const Endpoint server = require_server(DataDirectory(options.data_dir));
  const std::string& data_url = server.data_plane_url;
  const std::size_t colon = data_url.rfind(':');
  const bool has_port = http::parse_unsigned(data_url.substr(colon + 1)).has_value();
  const std::initializer_list<std::pair<const char*, std::string>> variables{
      {"SPACE_API_URL", server.api_url},
      {"SPACE_DATA_PLANE_URL", data_url},
      {"SPACE_API_TOKEN", server.token},
      {"E2B_API_URL", server.api_url},
      {"E2B_SANDBOX_URL", data_url},
      {"E2B_VOLUME_API_URL", server.api_url},
      {"E2B_DOMAIN", server.domain + (has_port ? data_url.substr(colon) : "")},
      {"E2B_API_KEY", http::as_e2b_key(server.token)},
      // If it were left on, the SDKs would ignore the server and invent their sandboxes.
      {"E2B_DEBUG", "false"}};
  for (const auto& [name, value] : variables) fmt::print("export {}={}\n", name, shell_word(value));
  return 0;
}

}  // namespace airlock::cli
