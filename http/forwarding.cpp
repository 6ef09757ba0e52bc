#include "http/forwarding.hpp"

#include <fmt/core.h>
#include <netinet/tcp.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/parser.hpp>
#include <set>

#include "events/support/socket_stream.hpp"
#include "http/growing_body.hpp"
#include "http/syntax.hpp"

namespace airlock::http {
namespace {

namespace wire = boost::beast::http;

constexpr std::size_t answer_head_bytes_max = 32 * 1024;
constexpr std::size_t revised_body_bytes_max = 1024 * 1024;
constexpr int interim_answers_max = 8;
constexpr int switching_protocols = 101;

Failure bad_answer(const std::string& problem) {
  return {Errc::operation_failed, "the guest's answer " + problem};
}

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

// Beast's parser has refused any name or value that could end a line.
std::string head_text(std::string start_line, const Headers& headers) {
  for (const auto& [name, value] : headers) start_line += fmt::format("\r\n{}: {}", name, value);
  return start_line + "\r\n\r\n";
}

std::string as_chunk(std::string_view bytes) {
  return fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes);
}

/// Throws if the client hangs up, and otherwise never returns.
Task<void> watch_for_hang_up(asio::ip::tcp::socket& socket) {
  std::array<char, 1> next{};
  boost::system::error_code error;
  co_await socket.async_receive(asio::buffer(next), asio::socket_base::message_peek,
                                asio::redirect_error(asio::use_awaitable, error));
  if (error) throw Failure(Errc::invalid_request, "keep the connection open until the answer");
  Condition never(socket.get_executor());
  for (;;) co_await never.wait();
}

}  // namespace

class Exchange::Answer {
 public:
  Answer(ByteStream& server, bool has_no_body) : server_(server), has_no_body_(has_no_body) {}

  /// Passes over interim answers other than a switch of protocols.
  Task<void> read_head() {
    for (int count = 0; count <= interim_answers_max; ++count) {
      parser_.emplace();
      parser_->header_limit(answer_head_bytes_max);
      parser_->body_limit(UINT64_MAX);
      parser_->skip(has_no_body_);
      std::size_t bytes = 0;
      while (!parser_->is_header_done()) bytes += co_await parse_more();
      if (bytes > answer_head_bytes_max) throw bad_answer("has too large a head");
      if (status() < 100 || status() > 599) throw bad_answer("has no valid status");
      if (parser_->get().count(wire::field::transfer_encoding) > 1 ||
          !boost::beast::iequals(header(wire::field::transfer_encoding).value_or("chunked"),
                                 "chunked")) {
        throw bad_answer("has a transfer coding other than chunked");
      }
      if (status() >= 200 || status() == switching_protocols) co_return;
    }
    throw bad_answer("has too many interim parts");
  }

  /// Empty at the end.
  Task<std::string> read_body() {
    parser_->eager(true);
    while (!parser_->is_done() && parser_->get().body().empty()) co_await parse_more();
    co_return std::exchange(parser_->get().body(), {});
  }

  [[nodiscard]] int status() const { return static_cast<int>(parser_->get().result_int()); }
  [[nodiscard]] bool has_body() const {
    return !has_no_body_ && status() != 204 && status() != 304;
  }
  [[nodiscard]] boost::optional<std::uint64_t> length() const { return parser_->content_length(); }
  std::string take_unparsed() { return std::exchange(unparsed_, {}); }

  [[nodiscard]] std::optional<std::string> header(wire::field name) const {
    const auto found = parser_->get().find(name);
    return found == parser_->get().end() ? std::nullopt
                                         : std::optional(std::string(found->value()));
  }

  [[nodiscard]] Headers headers() const {
    Headers all;
    for (const auto& field : parser_->get()) {
      all.emplace_back(boost::to_lower_copy(std::string(field.name_string())), field.value());
    }
    return all;
  }

 private:
  /// Returns how many bytes it used up.
  Task<std::size_t> parse_more() {
    boost::system::error_code error = wire::error::need_more;
    const std::size_t used = unparsed_.empty() ? 0 : parser_->put(asio::buffer(unparsed_), error);
    unparsed_.erase(0, used);
    if (error == wire::error::need_more && used > 0) co_return used;
    if (error == wire::error::need_more) {
      if (unparsed_.size() > answer_head_bytes_max) throw bad_answer("has too long a line");
      const std::string more = co_await server_.read();
      if (more.empty() && !parser_->is_header_done()) throw bad_answer("ended before its head did");
      unparsed_ += more;
      error = {};
      if (more.empty()) parser_->put_eof(error);
    }
    if (error) throw bad_answer("is not valid HTTP: " + error.message());
    co_return used;
  }

  ByteStream& server_;
  bool has_no_body_;
  std::optional<wire::response_parser<GrowingBody>> parser_;
  std::string unparsed_;
};

Task<void> Exchange::run(ByteStream& server) {
  probe_when_quiet(client_.socket());
  co_await server.write(request_head());
  Answer answer(server, request_.method == "HEAD");
  co_await either(send_body(server), relay_answer(answer));
  if (answer.status() != switching_protocols) co_return;

  const std::optional<std::string> protocol = answer.header(wire::field::upgrade);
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
  return head_text(fmt::format("{} {} HTTP/1.1", request_.method, forwarding_.target), headers);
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

Task<void> Exchange::relay_answer(Answer& answer) {
  co_await answer.read_head();
  if (answer.status() == switching_protocols) co_return;

  boost::optional<std::uint64_t> length = answer.length();
  std::string part;
  if (forwarding_.revise_body && answer.has_body()) {
    for (std::string more; !(more = co_await answer.read_body()).empty();) {
      part += more;
      if (part.size() > revised_body_bytes_max) throw bad_answer("is too large to rewrite");
    }
    part = forwarding_.revise_body(std::move(part));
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
    co_await write(chunked ? as_chunk(part) : std::move(part));
  }
  reusable_ = reusable;
}

Task<void> Exchange::send_head(Answer& answer, Headers framing) {
  Headers headers = end_to_end(answer.headers());
  forwarding_.revise_response(answer.status(), headers);
  std::ranges::move(framing, std::back_inserter(headers));
  const std::string reason(wire::obsolete_reason(wire::int_to_status(answer.status())));
  begun_ = true;
  co_await write(head_text(fmt::format("HTTP/1.1 {} {}", answer.status(), reason), headers));
}

Task<void> Exchange::write(std::string bytes) {
  if (bytes.empty()) co_return;
  co_await asio::async_write(client_.socket(), asio::buffer(bytes), asio::use_awaitable);
}

}  // namespace airlock::http
