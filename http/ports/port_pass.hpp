#pragma once

#include "http/credentials.hpp"
#include "http/transport/message.hpp"
#include "service/sandboxes/port_requests.hpp"

/// How a browser, which cannot set a header, gets into a private port: a link with a short-lived
/// ticket leads to the port's own host name, which trades it for a cookie that scripts cannot read.
/// Both are good for one port, until that is closed or changes its visibility, or the API token
/// that asked for the link ends.
namespace airlock::http {

inline constexpr std::string_view pass_cookie = "airlock_pass";
inline constexpr std::string_view entrance_target = "/.airlock/enter?ticket=";

AttachmentToken issue_ticket(const Credentials& credentials, const OpenPort& port,
                             const Caller& caller);

/// The answer to a request for `entrance_target` and a ticket. Throws `unauthorized`.
Response redeem_ticket(const Credentials& credentials, const Request& request,
                       const OpenPort& port);

/// The API token behind the request's cookie, or null. Throws `forbidden` if another site sent it.
const ApiToken* source_of_pass(const Credentials& credentials, const Request& request,
                               const OpenPort& port);

}  // namespace airlock::http
