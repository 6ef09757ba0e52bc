#include "bench/load/client.hpp"

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <charconv>

namespace airlock::bench {
namespace {

namespace wire = boost::beast::http;
using boost::system::error_code;
using AnswerParser = wire::response_parser<wire::string_body>;

constexpr std::size_t read_bytes_max = 4096;

std::optional<std::chrono::seconds> seconds_in(std::string_view text) {
  unsigned seconds = 0;
  if (std::from_chars(text.begin(), text.end(), seconds).ec != std::errc{}) return std::nullopt;
  return std::chrono::seconds(seconds);
}

error_code parse_arrived(AnswerParser& parser, boost::beast::flat_buffer& arrived) {
  error_code error;
  while (!error && arrived.size() > 0 && !parser.is_done())
    arrived.consume(parser.put(arrived.data(), error));
  return error == wire::error::need_more ? error_code{} : error;
}

}  // namespace

Task<Answer> LoadClient::send(std::string_view request) {
  const bool was_open = socket_.is_open();
  Answer answer = co_await exchange(request);
  // A server may close a connection that is idle.
  if (answer.status == 0 && was_open) answer = co_await exchange(request);
  co_return answer;
}

Task<Answer> LoadClient::exchange(std::string_view request) {
  error_code error;
  auto token = asio::redirect_error(asio::use_awaitable, error);
  if (!socket_.is_open()) {
    ++connections_opened_;
    co_await socket_.async_connect(server_, token);
  }
  // One small request fits the socket's empty buffer, so this never waits.
  if (!error) asio::write(socket_, asio::buffer(request), error);

  AnswerParser parser;
  parser.eager(true);
  for (boost::beast::flat_buffer arrived; !error && !parser.is_done();) {
    arrived.commit(co_await socket_.async_read_some(arrived.prepare(read_bytes_max), token));
    if (!error) error = parse_arrived(parser, arrived);
  }
  if (error || !parser.keep_alive()) std::ignore = socket_.close(error);
  if (!parser.is_done()) co_return Answer{};
  auto& message = parser.get();
  co_return Answer{message.result_int(), seconds_in(message[wire::field::retry_after]),
                   std::move(message.body())};
}

}  // namespace airlock::bench
