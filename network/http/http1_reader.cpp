#include "network/http/http1_reader.hpp"

#include <boost/beast/http/basic_parser.hpp>

#include "base/error.hpp"

namespace airlock::net {
namespace {

namespace beast = boost::beast;

template <bool IsRequest>
class BeastReader final : public Http1Reader, private beast::http::basic_parser<IsRequest> {
 public:
  BeastReader(Stream& stream, bool has_no_body) : stream_(stream) {
    this->header_limit(head_bytes_max);
    this->body_limit(UINT64_MAX);
    this->skip(has_no_body);
    head.headers.reserve(16);
  }

  bool read_head() override {
    // Clients may send empty lines between requests.
    while (!this->got_some() && stream_.input().starts_with("\r\n")) stream_.consume(2);
    if (stream_.input() == "\r") return false;
    if constexpr (!IsRequest) take_bare_status_line();
    while (!this->is_header_done() && parse_some()) {
    }
    if (!this->is_header_done()) {
      if (stream_.input().find("\n\n") != std::string_view::npos)
        throw malformed("its lines must end in CR LF");
      return false;
    }
    head.is_chunked = this->chunked() && !this->is_done();
    head.length = this->is_done() ? 0 : this->content_length().value_or(0);
    if (this->need_eof() && !this->is_done()) head.length.reset();
    head.keeps_alive = this->keep_alive();
    // Parsers differ on any other use of this header, which would let a second message slip by.
    const auto codings = std::ranges::count_if(
        head.headers, [](const auto& header) { return is_header(header, "transfer-encoding"); });
    if (codings > 0 &&
        (codings > 1 || head.version != 11 ||
         !beast::iequals(*find_header(head.headers, "transfer-encoding"), "chunked"))) {
      throw malformed("the only transfer coding is chunked");
    }
    return true;
  }

  bool read_chunks(const std::function<void(std::string_view)>& sink) override {
    sink_ = &sink;
    while (!this->is_done() && parse_some()) {
    }
    return this->is_done();
  }

 private:
  static Failure malformed(const std::string& why) {
    return {Errc::invalid_request, "it is not good HTTP: " + why};
  }

  /// Some servers leave out the reason and the space before it. Beast insists on the space.
  void take_bare_status_line() {
    constexpr std::size_t code_end = std::string_view("HTTP/1.1 200").size();
    const std::string_view input = stream_.input();
    if (this->got_some() || input.size() < code_end + 2 || input.substr(code_end, 2) != "\r\n")
      return;
    const std::string line = std::string(input.substr(0, code_end)) + " \r\n";
    beast::error_code more_is_needed;
    if (this->put(boost::asio::buffer(line), more_is_needed) == line.size())
      stream_.consume(code_end + 2);
  }

  bool parse_some() {
    const std::string_view input = stream_.input();
    beast::error_code error = beast::http::error::need_more;
    const std::size_t count = input.empty() ? 0 : this->put(boost::asio::buffer(input), error);
    stream_.consume(count);
    if (error && error != beast::http::error::need_more) throw malformed(error.message());
    if (count > 0) return true;
    if (input.size() > head_bytes_max) throw malformed("a line is too long");
    if (stream_.has_ended() && this->got_some()) throw malformed("it was cut short");
    return false;
  }

  void on_request_impl(beast::http::verb /*verb*/, beast::string_view method,
                       beast::string_view target, int version,
                       beast::error_code& /*error*/) override {
    head.method = method;
    head.target = target;
    head.version = version;
  }

  void on_response_impl(int status, beast::string_view reason, int version,
                        beast::error_code& /*error*/) override {
    head.status = status;
    head.reason = reason;
    head.version = version;
  }

  void on_field_impl(beast::http::field /*field*/, beast::string_view name,
                     beast::string_view value, beast::error_code& error) override {
    // Beast's own limit is for one call, and a head may come in many.
    field_bytes_ += sizeof(Headers::value_type) + name.size() + value.size();
    if (field_bytes_ > head_bytes_max) error = beast::http::error::header_limit;
    (sink_ != nullptr ? trailers : head.headers).emplace_back(name, value);
  }

  std::size_t on_chunk_body_impl(std::uint64_t /*left*/, beast::string_view data,
                                 beast::error_code& /*error*/) override {
    (*sink_)(data);
    return data.size();
  }

  void on_header_impl(beast::error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/,
                         beast::error_code& /*error*/) override {}
  std::size_t on_body_impl(beast::string_view /*data*/, beast::error_code& /*error*/) override {
    return 0;
  }
  void on_chunk_header_impl(std::uint64_t /*size*/, beast::string_view /*extensions*/,
                            beast::error_code& /*error*/) override {}
  void on_finish_impl(beast::error_code& /*error*/) override {}

  Stream& stream_;
  std::size_t field_bytes_ = 0;
  const std::function<void(std::string_view)>* sink_ = nullptr;
};

}  // namespace

std::unique_ptr<Http1Reader> Http1Reader::make(Stream& stream, Kind kind) {
  if (kind == Kind::request) return std::make_unique<BeastReader<true>>(stream, false);
  return std::make_unique<BeastReader<false>>(stream, kind == Kind::answer_with_no_body);
}

}  // namespace airlock::net
