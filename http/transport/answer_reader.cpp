#include "http/transport/answer_reader.hpp"

#include <boost/beast/http/parser.hpp>

#include "http/transport/growing_body.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http {
namespace {

namespace wire = boost::beast::http;

constexpr std::size_t answer_head_bytes_max = 32 * 1024;
constexpr int interim_answers_max = 8;

}  // namespace

Failure bad_answer(const std::string& problem) {
  return {Errc::operation_failed, "the guest's answer " + problem};
}

struct AnswerReader::Parser {
  wire::response_parser<GrowingBody> beast;
};

AnswerReader::AnswerReader(ByteStream& server, bool has_no_body)
    : server_(server), has_no_body_(has_no_body) {}

AnswerReader::~AnswerReader() = default;

Task<void> AnswerReader::read_head(int awaited) {
  for (int count = 0; count <= interim_answers_max; ++count) {
    parser_ = std::make_unique<Parser>();
    auto& parser = parser_->beast;
    parser.header_limit(answer_head_bytes_max);
    parser.body_limit(UINT64_MAX);
    parser.skip(has_no_body_);
    std::size_t bytes = 0;
    while (!parser.is_header_done()) bytes += co_await parse_more();
    if (bytes > answer_head_bytes_max) throw bad_answer("has too large a head");
    if (status() < 100 || status() > 599) throw bad_answer("has no valid status");
    if (parser.get().count(wire::field::transfer_encoding) > 1 ||
        !boost::beast::iequals(header("transfer-encoding").value_or("chunked"), "chunked")) {
      throw bad_answer("has a transfer coding other than chunked");
    }
    if (status() >= 200 || status() == switching_protocols || status() == awaited) co_return;
  }
  throw bad_answer("has too many interim parts");
}

Task<std::string> AnswerReader::read_body() {
  auto& parser = parser_->beast;
  parser.eager(true);
  while (!parser.is_done() && parser.get().body().empty()) co_await parse_more();
  co_return std::exchange(parser.get().body(), {});
}

Task<std::string> AnswerReader::read_whole_body(std::size_t bytes_max) {
  auto& parser = parser_->beast;
  parser.eager(true);
  while (!parser.is_done()) {
    co_await parse_more();
    if (parser.get().body().size() > bytes_max) throw bad_answer("is too large to rewrite");
  }
  co_return std::exchange(parser.get().body(), {});
}

int AnswerReader::status() const { return static_cast<int>(parser_->beast.get().result_int()); }

bool AnswerReader::has_body() const { return !has_no_body_ && status() != 204 && status() != 304; }

std::optional<std::uint64_t> AnswerReader::length() const {
  const boost::optional<std::uint64_t> declared = parser_->beast.content_length();
  return declared ? std::optional(*declared) : std::nullopt;
}

std::optional<std::string> AnswerReader::header(std::string_view name) const {
  const auto& message = parser_->beast.get();
  const auto found = message.find(name);
  return found == message.end() ? std::nullopt : std::optional(std::string(found->value()));
}

Headers AnswerReader::headers() const {
  Headers all;
  for (const auto& field : parser_->beast.get()) {
    all.emplace_back(in_lower_case(field.name_string()), field.value());
  }
  return all;
}

Spellings AnswerReader::spellings() const {
  Spellings all;
  for (const auto& field : parser_->beast.get())
    all.try_emplace(in_lower_case(field.name_string()), field.name_string());
  return all;
}

Headers spelt_as(const Spellings& spellings, Headers headers) {
  for (auto& [name, value] : headers) {
    if (const auto sent = spellings.find(name); sent != spellings.end()) name = sent->second;
  }
  return headers;
}

bool AnswerReader::leaves_server_reusable() const {
  return parser_->beast.is_done() && parser_->beast.keep_alive() && unparsed_.empty();
}

Task<std::size_t> AnswerReader::parse_more() {
  auto& parser = parser_->beast;
  boost::system::error_code error = wire::error::need_more;
  const std::size_t used = unparsed_.empty() ? 0 : parser.put(asio::buffer(unparsed_), error);
  unparsed_.erase(0, used);
  if (error == wire::error::need_more && used > 0) co_return used;
  if (error == wire::error::need_more) {
    if (unparsed_.size() > answer_head_bytes_max) throw bad_answer("has too long a line");
    const std::string more = co_await server_.read();
    if (more.empty() && !parser.is_header_done()) throw bad_answer("ended before its head did");
    unparsed_ += more;
    error = {};
    if (more.empty()) parser.put_eof(error);
  }
  if (error) throw bad_answer("is not valid HTTP: " + error.message());
  co_return used;
}

}  // namespace airlock::http
