#include "http/ports/port_pass.hpp"

#include <fmt/core.h>

#include "http/ports/port_address.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http {
namespace {

constexpr std::chrono::hours pass_lifetime{12};

std::string subject(std::string_view purpose, const OpenPort& port) {
  return fmt::format("{} {} {} {}", purpose, port.sandbox, port.exposure.port,
                     format_instant(port.exposure.updated_at));
}

// All guests' host names are one site, so SameSite does not keep one guest's page from another's.
bool is_from_elsewhere(const Request& request) {
  const std::string_view site = request.header("sec-fetch-site").value_or("none");
  if (site == "same-origin") return false;
  if (const auto origin = request.header("origin")) {
    return !origin->ends_with(std::string("://").append(request.header("host").value_or("")));
  }
  const bool follows_link =
      request.method == "GET" && request.header("sec-fetch-dest") == "document";
  return site != "none" && !follows_link;
}

}  // namespace

AttachmentToken issue_ticket(const Credentials& credentials, const OpenPort& port,
                             const Caller& caller) {
  return credentials.attachment_token(subject("ticket", port), credentials.token_of(caller));
}

Response redeem_ticket(const Credentials& credentials, const Request& request,
                       const OpenPort& port) {
  const std::string ticket = request.target.substr(entrance_target.size());
  const ApiToken* source =
      credentials.source_of_attachment(ticket.substr(0, ticket.find('&')), subject("ticket", port));
  if (source == nullptr) {
    throw Failure(Errc::unauthorized,
                  "this link has expired or is for another port; get a new one");
  }
  const AttachmentToken pass =
      credentials.attachment_token(subject("pass", port), *source, pass_lifetime);
  return {303,
          {{"Location", "/"},
           {"Set-Cookie", fmt::format("{}={}; Path=/; HttpOnly; SameSite=Lax{}", pass_cookie,
                                      pass.text, came_by_https(request) ? "; Secure" : "")},
           {"Referrer-Policy", "no-referrer"},
           {"Cache-Control", "no-store"}}};
}

const ApiToken* source_of_pass(const Credentials& credentials, const Request& request,
                               const OpenPort& port) {
  const std::string start = std::string(pass_cookie) + '=';
  for (const std::string& cookie : split_list(request.header("cookie").value_or(""), ';')) {
    if (!cookie.starts_with(start)) continue;
    const ApiToken* source =
        credentials.source_of_attachment(cookie.substr(start.size()), subject("pass", port));
    if (source == nullptr) continue;
    if (!is_from_elsewhere(request)) return source;
    throw Failure(Errc::forbidden, "a private port takes no requests from other origins' pages");
  }
  return nullptr;
}

}  // namespace airlock::http
