#include "network/http/exchange.hpp"

#include <zlib.h>
#include <boost/algorithm/string/predicate.hpp>

namespace airlock::net {
namespace {

constexpr std::size_t recorded_path_bytes_max = 256;
constexpr std::size_t recorded_method_bytes_max = 32;
constexpr std::chrono::milliseconds streamed_hold_time{250};

struct RequestTarget {
  std::optional<Authority> authority;  ///< No value if there is none, or it is malformed.
  std::string_view path;
  bool is_ambiguous = false;  ///< It names several hosts, and a server could go by any.
};

RequestTarget target_of(const RequestHead& request) {
  RequestTarget target{.path = request.target};
  std::vector<std::string_view> hosts;
  if (!request.authority.empty()) hosts.emplace_back(request.authority);
  if (request.method == "CONNECT" && !request.target.empty()) {
    hosts.push_back(std::exchange(target.path, {}));
  } else if (const std::size_t scheme = target.path.find("://");
             scheme != std::string_view::npos && !target.path.starts_with('/')) {
    target.path.remove_prefix(scheme + 3);
    hosts.push_back(target.path.substr(0, target.path.find_first_of("/?#")));
    target.path.remove_prefix(hosts.back().size());
  } else {
    target.is_ambiguous =
        !target.path.starts_with('/') && target.path != "*" && !target.path.empty();
  }
  for (const auto& header : request.headers) {
    if (is_header(header, "host")) hosts.emplace_back(header.second);
  }
  if (!hosts.empty()) target.authority = parse_authority(hosts.front());
  for (const std::string_view host : std::span(hosts).subspan(hosts.empty() ? 0 : 1)) {
    const std::optional<Authority> other = parse_authority(host);
    target.is_ambiguous |= !other || !target.authority || other->host != target.authority->host;
  }
  target.path = target.path.substr(0, target.path.find_first_of("?#"));
  return target;
}

/// An event holds only valid text, and this keeps control characters out of terminals too.
std::string printable(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    text += byte > ' ' && byte <= '~' ? std::string(1, static_cast<char>(byte))
                                      : fmt::format("%{:02X}", byte);
  }
  return text;
}

}  // namespace

/// Searches a body that the server has compressed although it was asked not to. Its bytes must stay
/// as they are, since clients check the digests of such files. So a secret in it cannot be masked.
class Exchange::CompressedBody {
 public:
  explicit CompressedBody(const SecretTexts& secrets) : masker_(secrets) {
    constexpr int gzip_or_zlib = 32;
    if (inflateInit2(&stream_, MAX_WBITS + gzip_or_zlib) != Z_OK) throw std::bad_alloc();
  }
  CompressedBody(const CompressedBody&) = delete;
  CompressedBody& operator=(const CompressedBody&) = delete;
  ~CompressedBody() { inflateEnd(&stream_); }

  /// Also false if it cannot be read, which is so for a range from the middle of a file.
  bool is_clean(std::string_view bytes) {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
    stream_.avail_in = bytes.size();
    std::array<char, 32 * 1024> plain;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(plain.data());
      stream_.avail_out = plain.size();
      const int result = inflate(&stream_, Z_SYNC_FLUSH);
      if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) return false;
      masker_.pass({plain.data(), plain.size() - stream_.avail_out});
      if (result == Z_STREAM_END) inflateReset(&stream_);
    } while (stream_.avail_in > 0 || stream_.avail_out == 0);
    return !masker_.has_masked();
  }

 private:
  z_stream stream_{};
  Masker masker_;
};

Exchange::Exchange(const HttpScope& scope, RequestHead& request) : scope_(scope) {
  const RequestTarget target = target_of(request);
  const std::optional<Authority>& authority = target.authority;
  if (target.is_ambiguous) refusal_ = {400, "Airlock cannot tell which host this request is for"};
  if (!scope.site) {
    scope.require_allowed(authority && authority->is_name ? authority->host : "");
    return;
  }
  const Site& site = *scope.site;
  const std::string host = site.host();
  row_ = {
      authority ? authority->host : host,
      request.method.substr(0, recorded_method_bytes_max),
      printable(target.path.substr(0, recorded_path_bytes_max)).substr(0, recorded_path_bytes_max),
      0,
      {},
      1};
  if (!refusal_ && (!authority || authority->host != host ||
                    authority->port.value_or(site.dialled.port()) != site.dialled.port())) {
    refusal_ = {
        421,
        "Airlock passes on only requests whose Host is their connection's server name, " + host};
  }
  if (refusal_) {
    record(refusal_->status);
    return;
  }
  added_ = add_credentials(scope.context.config, site, target.path, request);
  row_->secrets = added_.names;
  if (!masks_body()) return;
  // Nothing could be masked in what is compressed.
  for (const char* name : {"accept-encoding", "grpc-accept-encoding", "sec-websocket-extensions"})
    remove_header(request.headers, name);
  request.headers.emplace_back("accept-encoding", "identity");
}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only when memory has run out.
Exchange::~Exchange() { record(0); }

void Exchange::record(int status) {
  if (!row_) return;
  row_->status = status;
  scope_.context.recorder->add(*std::exchange(row_, {}));
}

void Exchange::mask(Headers& headers) const {
  if (!masks_body()) return;
  for (auto& [name, value] : headers) {
    mask(name);
    mask(value);
  }
}

void Exchange::take_answer(int status, Headers& headers) {
  record(status);
  if (!masks_body()) return;
  mask(headers);
  const std::string* type = find_header(headers, "content-type");
  if (status == 101 || (type != nullptr && type->starts_with("application/grpc"))) {
    hold_time_ = SteadyClock::duration::zero();  // The guest may be waiting to answer each message.
  } else if (find_header(headers, "content-length") == nullptr) {
    hold_time_ = streamed_hold_time;
  }
  const std::string* coding = find_header(headers, "content-encoding");
  const auto is_coded_as = [&](std::initializer_list<const char*> names) {
    return coding != nullptr && std::ranges::any_of(names, [&](const char* name) {
             return boost::icontains(*coding, name);
           });
  };
  if (is_coded_as({"br", "zstd", "compress"})) {
    refusal_ = {502, "Airlock cannot search this answer for secrets, since it is compressed with " +
                         printable(*coding)};
  } else if (is_coded_as({"gzip", "deflate"})) {
    compressed_ = std::make_unique<CompressedBody>(added_.secrets);
  }
}

void Exchange::pass(std::string_view body, const Sink& sink) {
  if (compressed_) {
    if (!compressed_->is_clean(body))
      throw Failure(Errc::forbidden, "a compressed answer may hold a secret");
    return sink(body);
  }
  sink(masker_.pass(body));
  if (hold_time_) release_at_ = SteadyClock::now() + *hold_time_;
}

bool Exchange::pass_overdue(const Sink& sink) {
  if (!masker_.holds_bytes() || !hold_time_) return false;
  if (SteadyClock::now() < release_at_) return scope_.wakeup.notify_at(release_at_), false;
  sink(masker_.release());
  return true;
}

}  // namespace airlock::net
