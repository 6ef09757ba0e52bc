#pragma once

#include <string>

namespace airlock::net {

enum class Protocol { undecided, tls, http1, http2, other };

/// What a client's first bytes say.
struct Greeting {
  Protocol protocol = Protocol::undecided;
  /// TLS's server name, or HTTP's host if that has come. Empty if there is none, or it is no name.
  std::string name;
  std::string tls_protocols;  ///< In ALPN's own form.
  /// While it is undecided: the client may be waiting for an answer to these bytes.
  bool may_be_complete = false;
};

/// Never `undecided` for this many bytes.
inline constexpr std::size_t greeting_bytes_max = 32 * 1024;

/// Whatever a lenient server could take for TLS or HTTP counts as that, even if it is malformed.
Greeting classify_greeting(std::string_view bytes);

/// Whether a server's first bytes are the settings with which HTTP/2 begins.
bool begins_like_http2_server(std::string_view bytes);

}  // namespace airlock::net
