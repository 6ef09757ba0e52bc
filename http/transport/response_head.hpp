#pragma once

#include "http/transport/message.hpp"

namespace airlock::http {

/// How a response goes over its connection.
struct Framing {
  bool is_http_1_1 = true;
  bool keeps_alive = false;
  bool is_chunked = false;
};

/// The status line and the headers, with the empty line after them.
std::string head_of(const Response& response, Framing framing);

}  // namespace airlock::http
