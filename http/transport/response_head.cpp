#include "http/transport/response_head.hpp"

#include <boost/beast/http/status.hpp>

namespace airlock::http {

std::string head_of(const Response& response, Framing framing) {
  constexpr std::size_t usual_bytes = 511;
  const auto reason = obsolete_reason(static_cast<boost::beast::http::status>(response.status));
  std::string head;
  head.reserve(usual_bytes);
  head.append(framing.is_http_1_1 ? "HTTP/1.1 " : "HTTP/1.0 ")
      .append(std::to_string(response.status));
  head.append(" ").append(reason.data(), reason.size()).append("\r\n");
  const auto add = [&](std::string_view name, std::string_view value) {
    const auto start = std::ssize(head);
    head.append(name).append(": ").append(value);
    std::replace_if(
        head.begin() + start, head.end(),
        [](char letter) { return letter == '\r' || letter == '\n'; }, ' ');
    head.append("\r\n");
  };
  for (const auto& [name, value] : response.headers) add(name, value);
  if (framing.keeps_alive != framing.is_http_1_1) {
    add("Connection", framing.keeps_alive ? "keep-alive" : "close");
  }
  if (framing.is_chunked) {
    add("Transfer-Encoding", "chunked");
  } else if (response.stream_bytes || (!response.stream && response.status != 204)) {
    add("Content-Length", std::to_string(response.stream_bytes.value_or(response.body.size())));
  }
  return head.append("\r\n");
}

}  // namespace airlock::http
