#include "http/transport/forwarding.hpp"

#include <fmt/core.h>
#include <netinet/tcp.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/status.hpp>
#include <set>

#include "base/run_on.hpp"
#include "base/socket_stream.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http {
namespace {

namespace wire = boost::beast::http;

constexpr std::size_t revised_body_bytes_max = 1024 * 1024;

Headers end_to_end(Headers headers) {
  std::set<std::string> hop_by_hop{"connection",
                                   "content-length",
                                   "expect",
                                   "keep-alive",
                                   "proxy-authenticate",
                                   "proxy-authorization",
                                   "proxy-connection",
                                   "te",
                                   "trailer",
                                   "transfer-encoding",
                                   "upgrade",
                                   "http2-settings"};
  for (const auto& [name, value] : headers) {
    if (name != "connection") continue;
    for (const std::string& item : split_list(value, ',')) {
      hop_by_hop.insert(boost::to_lower_copy(item));
    }
  }
  std::erase_if(headers, [&](const auto& header) { return hop_by_hop.contains(header.first); });
  return headers;
}

}  // namespace

// Beast's parser has refused any name or value that could end a line.
std::string head_text(std::string start_line, const Headers& headers) {
  for (const auto& [name, value] : headers) start_line += fmt::format("\r\n{}: {}", name, value);
  return start_line + "\r\n\r\n";
}

std::string as_chunk(std::string_view bytes) {
  return fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes);
}

Task<void> watch_for_hang_up(asio::ip::tcp::socket& socket) {
  std::array<char, 1> next{};
  boost::system::error_code error;
  co_await socket.async_receive(asio::buffer(next), asio::socket_base::message_peek,
                                asio::redirect_error(asio::use_awaitable, error));
  if (error) throw Failure(Errc::invalid_request, "keep the connection open until the answer");
  Condition never(socket.get_executor());
  for (;;) co_await never.wait();
}

Task<void> Exchange::run(ByteStream& server, Executor thread) {
  probe_when_quiet(client_.socket());
  hooks_thread_ = co_await asio::this_coro::executor;
  co_await client_.lend_to(thread, carry(request_head(), server));
}

Task<void> Exchange::carry(std::string head, ByteStream& server) {
  co_await server.write(std::move(head));
  AnswerReader answer(server, request_.method == "HEAD");
  co_await either(send_body(server), relay_answer(answer));
  if (answer.status() != switching_protocols) co_return;

  const std::optional<std::string> protocol = answer.header("upgrade");
  if (!asks_for_upgrade() || !protocol) throw bad_answer("switches protocols unasked");
  co_await send_head(answer, {{"connection", "Upgrade"}, {"upgrade", *protocol}});
  co_await write(answer.take_unparsed());
  SocketStream client(client_.socket(), client_.take_unread());
  co_await splice(client, server);
}

// HTTP/2 would carry further requests, whose headers nobody here could revise.
bool Exchange::asks_for_upgrade() const {
  return lists(request_, "connection", "upgrade") && request_.header("upgrade") &&
         !lists(request_, "upgrade", "h2c") && !request_.header("transfer-encoding") &&
         request_.header("content-length").value_or("0") == "0";
}

std::string Exchange::request_head() const {
  Headers headers = end_to_end({request_.headers.begin(), request_.headers.end()});
  forwarding_.revise_request(headers);
  if (const auto coding = request_.header("transfer-encoding")) {
    if (!boost::beast::iequals(std::string(*coding), "chunked")) {
      throw Failure(Errc::invalid_request, "the only transfer coding is chunked");
    }
    headers.emplace_back("transfer-encoding", "chunked");
  } else if (const auto length = request_.header("content-length")) {
    if (!parse_unsigned(*length)) {
      throw Failure(Errc::invalid_request, "Content-Length must be one number");
    }
    headers.emplace_back("content-length", *length);
  }
  headers.emplace_back("connection", asks_for_upgrade() ? "Upgrade" : "close");
  if (asks_for_upgrade()) headers.emplace_back("upgrade", *request_.header("upgrade"));
  return head_text(fmt::format("{} {} HTTP/1.1", request_.method, forwarding_.target),
                   spelt_as(request_.spellings, headers));
}

Task<void> Exchange::send_body(ByteStream& server) {
  const bool chunked = request_.header("transfer-encoding").has_value();
  for (bool ended = false; !ended;) {
    std::string part = co_await request_.read_body();
    ended = part.empty();
    // A server may answer without reading all of it, and that answer is still wanted.
    if (co_await error_from(server.write(chunked ? as_chunk(part) : std::move(part)))) break;
  }
  co_await watch_for_hang_up(client_.socket());
}

Task<void> Exchange::relay_answer(AnswerReader& answer) {
  co_await answer.read_head();
  if (answer.status() == switching_protocols) co_return;

  std::optional<std::uint64_t> length = answer.length();
  std::string part;
  if (forwarding_.revise_body && answer.has_body()) {
    part = co_await answer.read_whole_body(revised_body_bytes_max);
    co_await blocking(hooks_thread_, [&] { part = forwarding_.revise_body(std::move(part)); });
    length = part.size();
  }
  const bool chunked = answer.has_body() && !length && client_.takes_chunks();
  const bool reusable = client_.is_reusable() && client_.takes_chunks();
  Headers framing;
  if (length && answer.status() != 204) {
    framing.emplace_back("content-length", std::to_string(*length));
  }
  if (chunked) framing.emplace_back("transfer-encoding", "chunked");
  if (!reusable) framing.emplace_back("connection", "close");
  co_await send_head(answer, std::move(framing));

  co_await write(std::move(part));
  for (bool ended = !answer.has_body(); !ended;) {
    part = co_await answer.read_body();
    ended = part.empty();
    if (ended && forwarding_.before_end) co_await run_on(hooks_thread_, forwarding_.before_end());
    co_await write(chunked ? as_chunk(part) : std::move(part));
  }
  reusable_ = reusable;
}

Task<void> Exchange::send_head(AnswerReader& answer, Headers framing) {
  Headers headers = end_to_end(answer.headers());
  co_await blocking(hooks_thread_, [&] { forwarding_.revise_response(answer.status(), headers); });
  std::ranges::move(framing, std::back_inserter(headers));
  const std::string reason(wire::obsolete_reason(wire::int_to_status(answer.status())));
  begun_ = true;
  co_await write(head_text(fmt::format("HTTP/1.1 {} {}", answer.status(), reason),
                           spelt_as(answer.spellings(), headers)));
}

Task<void> Exchange::write(std::string bytes) {
  if (bytes.empty()) co_return;
  co_await asio::async_write(client_.socket(), asio::buffer(bytes), asio::use_awaitable);
}

}  // namespace airlock::http
