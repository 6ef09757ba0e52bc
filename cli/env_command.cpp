#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>

#include "cli/commands.hpp"
#include "cli/server.hpp"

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
  fmt::print("export SPACE_API_URL={}\nexport SPACE_DATA_PLANE_URL={}\nexport SPACE_API_TOKEN={}\n",
             shell_word(server.api_url), shell_word(server.data_plane_url),
             shell_word(server.token));
  return 0;
}

}  // namespace airlock::cli
