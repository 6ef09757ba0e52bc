#include "network/http/exchange.hpp"

namespace airlock::net {
namespace {

constexpr std::size_t recorded_path_bytes_max = 256;
constexpr std::size_t recorded_method_bytes_max = 32;

struct RequestTarget {
  std::optional<Authority> authority;  ///< No value if there is none, or it is malformed.
  std::string_view path;
  bool is_ambiguous = false;  ///< A server could read another host or path from it.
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
  // Servers differ on whether a fragment is part of the path.
  target.is_ambiguous |= request.target.find('#') != std::string::npos;
  target.path = target.path.substr(0, target.path.find('?'));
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

Exchange::Exchange(const HttpScope& scope, RequestHead& request) : scope_(scope) {
  const RequestTarget target = target_of(request);
  const std::optional<Authority>& authority = target.authority;
  if (target.is_ambiguous)
    refusal_ = {400, "Airlock cannot tell which host and path this request is for"};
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
  if (secrets().empty()) return;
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
  for (auto& [name, value] : headers) {
    secrets().mask(name);
    secrets().mask(value);
  }
}

void Exchange::take_answer(int status, Headers& headers, bool has_body) {
  mask(headers);
  if (has_body && !secrets().empty()) choose_body_mask(status, headers);
  record(refusal_ ? refusal_->status : status);
}

void Exchange::choose_body_mask(int status, const Headers& headers) {
  using enum BodyMask::Kind;
  const std::string* type = find_header(headers, "content-type");
  BodyMask::Kind kind = find_header(headers, "content-length") != nullptr ? whole : streamed;
  if (status == 101) {
    kind = mentions(headers, "upgrade", {"websocket"}) ? web_socket : streamed;
  } else if (mentions(headers, "content-encoding", {"br", "zstd", "compress"})) {
    refusal_ = {502, "Airlock cannot search this answer for secrets, since it is compressed"};
  } else if (mentions(headers, "content-encoding", {"gzip", "deflate"})) {
    kind = gzip;
  } else if (type != nullptr && type->starts_with("application/grpc") &&
             !type->starts_with("application/grpc-web-text")) {
    kind = grpc;
  }
  body_mask_ = BodyMask::make(kind, secrets());
}

}  // namespace airlock::net
