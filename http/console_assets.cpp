#include "http/console_assets.hpp"

#include <fmt/format.h>

namespace airlock::embedded {

std::optional<std::string_view> console_file(std::string_view path);
std::optional<std::string_view> third_party_file(std::string_view path);

}  // namespace airlock::embedded

namespace airlock::http::console {
namespace {

// xterm.js writes style elements and attributes, and takes no nonce. A style can send nothing
// away, since no other origin is allowed. With no trusted types, text cannot become markup.
constexpr const char* console_policy =
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

const char* asset_type(std::string_view path) {
  if (path.ends_with(".html")) return "text/html; charset=utf-8";
  if (path.ends_with(".css")) return "text/css; charset=utf-8";
  if (path.ends_with(".svg")) return "image/svg+xml";
  return "text/javascript; charset=utf-8";
}

std::optional<std::string_view> find_asset(std::string_view path) {
  constexpr std::string_view third_party = "third_party/";
  return path.starts_with(third_party) ? embedded::third_party_file(path.substr(third_party.size()))
                                       : embedded::console_file(path);
}

}  // namespace

std::optional<Response> asset_response(const Request& request) {
  if (request.method != "GET" && request.method != "HEAD") return std::nullopt;
  if (request.path.empty()) return Response{302, {{"Location", "/console"}}};
  if (request.path.front() != "console") return std::nullopt;

  std::string path = fmt::to_string(fmt::join(request.path.begin() + 1, request.path.end(), "/"));
  if (path.empty()) path = "index.html";
  const std::optional<std::string_view> bytes = find_asset(path);
  if (!bytes) throw Failure(Errc::not_found, "the console has no such file; open /console");
  return Response{200,
                  {{"Content-Type", asset_type(path)},
                   {"Content-Security-Policy", console_policy},
                   {"Cross-Origin-Opener-Policy", "same-origin"},
                   {"Referrer-Policy", "no-referrer"},
                   {"Cache-Control", "no-cache"}},
                  std::string(*bytes)};
}

}  // namespace airlock::http::console
