#include "vmm-adapter/firecracker/api_client.hpp"

#include <boost/asio/redirect_error.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "base/untrusted_json.hpp"
#include "vmm-adapter/last_words.hpp"

namespace airlock {
namespace {

namespace beast_http = boost::beast::http;

constexpr std::size_t answer_bytes_max = 64 * 1024;

}  // namespace

Task<std::optional<FirecrackerAnswer>> ask_firecracker(UnixSocket socket,
                                                       FirecrackerRequest request) {
  beast_http::request<beast_http::string_body> message(beast_http::string_to_verb(request.method),
                                                       request.target, 11);
  if (!request.body.is_null()) {
    message.body() = to_text(request.body);
    message.prepare_payload();
  }
  boost::beast::flat_buffer buffer(answer_bytes_max);
  beast_http::response_parser<beast_http::string_body> parser;
  parser.body_limit(answer_bytes_max);
  try {
    co_await beast_http::async_write(socket, message, asio::use_awaitable);
    co_await beast_http::async_read(socket, buffer, parser, asio::use_awaitable);
  } catch (const boost::system::system_error& error) {
    if (error.code() == asio::error::operation_aborted) throw;
    co_return std::nullopt;
  }
  const std::string& text = parser.get().body();
  FirecrackerAnswer answer{.body = text.empty() ? Json::object() : parse_untrusted_json(text)};
  if (parser.get().result_int() / 100 != 2) {
    answer.fault = last_words(answer.body.value("fault_message", "no reason given"));
  }
  co_return answer;
}

}  // namespace airlock
