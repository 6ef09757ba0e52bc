#include "server/endpoint.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/json.hpp"
#include "http/credentials.hpp"
#include "server/installation.hpp"

namespace airlock {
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
                  http::api_token_from(first_token_secret(
                      data.read_key(), addresses.value("first_token", original_token_id))),
                  addresses.value("domain", "localhost"),
                  addresses.value("certificate", variable_or("SSL_CERT_FILE", ""))};
}

Endpoint require_server(const DataDirectory& data) {
  if (const std::optional<Endpoint> server = find_server(data)) return *server;
  std::string advice = "start one with `airlock serve`";
  if (data.root() == DataDirectory(service_data_dir).root()) {
    advice += ", or see `systemctl status airlock`";
  } else if (service_has_run()) {
    advice += fmt::format(", or reach this host's service with: eval \"$(sudo airlock env{})\"",
                          geteuid() == 0 ? std::string(" --data-dir ") + service_data_dir : "");
  }
  throw Failure(Errc::not_found, "no server is running on " + data.root().string() + "; " + advice);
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
  std::string own = home == nullptr ? "" : std::string(home) + "/.local/share/airlock";
  if (geteuid() == 0 && access(own.c_str(), F_OK) != 0 && service_has_run())
    return service_data_dir;
  return own;
}

Endpoint locate_server(const std::string& data_dir) {
  const std::optional<Endpoint> named = server_from_environment();
  if (named && data_dir == default_data_dir()) return *named;
  // A directory that was chosen wins: a restored copy has the same sandboxes as its original.
  Endpoint own = require_server(DataDirectory(data_dir));
  return named && named->api_url == own.api_url ? *named : own;
}

}  // namespace airlock
