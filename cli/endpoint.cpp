#include "cli/endpoint.hpp"

#include "events/support/json.hpp"
#include "http/credentials.hpp"

namespace airlock::cli {
namespace {

std::string variable_or(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value == nullptr ? fallback : value;
}

std::string without_final_slash(std::string url) {
  if (url.ends_with('/')) url.pop_back();
  return url;
}

}  // namespace

std::optional<Endpoint> find_server(const DataDirectory& data) {
  const auto text = data.is_claimed() ? read_file(data.addresses()) : std::nullopt;
  if (!text) return std::nullopt;
  const Json addresses = Json::parse(*text);
  return Endpoint{addresses.at("api_url"), addresses.at("data_plane_url"),
                  http::Credentials(data.read_key()).administrator_token(),
                  addresses.value("domain", "localhost"),
                  addresses.value("certificate", variable_or("SSL_CERT_FILE", ""))};
}

Endpoint require_server(const DataDirectory& data) {
  if (const std::optional<Endpoint> server = find_server(data)) return *server;
  throw Failure(Errc::not_found, "no server is running on " + data.root().string() +
                                     "; start one with `airlock serve`");
}

std::optional<Endpoint> server_from_environment() {
  const std::string url = variable_or("SPACE_API_URL", "");
  if (url.empty()) return std::nullopt;
  const std::string token = variable_or("SPACE_API_TOKEN", "");
  if (token.empty() || token.find_first_of("\r\n") != std::string::npos) {
    throw Failure(Errc::unauthorized,
                  "with SPACE_API_URL set, SPACE_API_TOKEN must be a token on one line");
  }
  return Endpoint{without_final_slash(url),
                  without_final_slash(variable_or("SPACE_DATA_PLANE_URL", url)), token, "",
                  variable_or("SSL_CERT_FILE", "")};
}

std::string default_data_dir() {
  if (const char* data = std::getenv("XDG_DATA_HOME"); data != nullptr && *data == '/') {
    return std::string(data) + "/airlock";
  }
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : std::string(home) + "/.local/share/airlock";
}

Endpoint locate_server(const std::string& data_dir) {
  const std::optional<Endpoint> named = server_from_environment();
  if (named && data_dir == default_data_dir()) return *named;
  // A directory that was chosen wins: a restored copy has the same sandboxes as its original.
  Endpoint own = require_server(DataDirectory(data_dir));
  return named && named->api_url == own.api_url ? *named : own;
}

}  // namespace airlock::cli
