#pragma once

#include "http/transport/message.hpp"

namespace airlock::http {

/// With these, E2B's SDKs reach a sandbox that has no host name of its own.
inline constexpr std::string_view sandbox_header = "e2b-sandbox-id";
inline constexpr std::string_view port_header = "e2b-sandbox-port";
inline constexpr std::string_view traffic_token_header = "e2b-traffic-access-token";

/// How a request names a guest's port. The ids are as the client wrote them.
struct PortAddress {
  std::string session;  ///< If empty, `sandbox` and `port` are set.
  std::string sandbox;
  std::string port;
  /// What the path has before the guest's part. Empty: by host name, or by headers.
  std::string prefix;
  std::string target;  ///< The guest's part, with the query.
  bool is_by_headers = false;

  [[nodiscard]] bool is_by_path() const { return !prefix.empty(); }
};

/// Set for every request to a guest's host name, or with one of E2B's headers, whatever its path.
std::optional<PortAddress> find_port_address(const Request& request, std::string_view domain);

/// Throws `invalid_request` unless it is from 1 to 65535.
int read_port(std::string_view text);

std::string port_path(const std::string& sandbox, int port);

/// `domain` with the TCP port that `request` came by.
std::string port_domain(const Request& request, std::string_view domain);

/// The origin of a port's host name, with the scheme and TCP port that `request` came by.
std::string port_origin(const Request& request, std::string_view domain, const std::string& sandbox,
                        int port);

/// Whether the client used HTTPS, according to X-Forwarded-Proto.
bool came_by_https(const Request& request);

}  // namespace airlock::http
