#include "network/tcp/greeting.hpp"

#include <boost/algorithm/string/find.hpp>
#include <boost/algorithm/string/predicate.hpp>

#include "events/destination.hpp"
#include "network/http/message.hpp"
#include "network/stream/tls_stream.hpp"

namespace airlock::net {
namespace {

constexpr std::string_view blanks = " \t\r\n\v\f";
constexpr std::size_t tls_opening_bytes = 6;

bool may_open_tls(unsigned char first) { return (first >= 0x14 && first <= 0x17) || first >= 0x80; }

// Some servers take any version in a record, and skip warnings that come before the hello. The
// last form is SSL 2's hello, which has no room for a name.
bool opens_tls(std::string_view bytes) {
  if (static_cast<unsigned char>(bytes[0]) >= 0x80) return bytes[2] == 1 && bytes[3] == 3;
  const bool is_hello = bytes[0] == 0x16 && bytes[5] == 1;
  const bool is_alert = bytes[0] == 0x15 && bytes[3] == 0 && bytes[4] == 2;
  return bytes[1] == 3 || is_hello || is_alert;
}

Greeting classify_tls(std::string_view bytes) {
  if (bytes.size() < tls_opening_bytes) return {.may_be_complete = true};
  if (!opens_tls(bytes)) return {Protocol::other};
  auto parsed = attempt([&] { return parse_client_hello(bytes); });
  if (parsed.error() != nullptr) return {Protocol::tls};
  const std::optional<ClientHello>& hello = parsed.value();
  if (!hello) return {bytes.size() < greeting_bytes_max ? Protocol::undecided : Protocol::tls};
  return {Protocol::tls, parse_host_name(hello->server_name).value_or(""), hello->protocols};
}

std::string host_in(std::string_view head) {
  const auto found = boost::ifind_first(head, "\nhost:");
  const std::string_view rest = head.substr(found.end() - head.begin());
  const std::optional<Authority> authority = parse_authority(rest.substr(0, rest.find('\n')));
  return authority && authority->is_name && rest.find('\n') != std::string_view::npos
             ? authority->host
             : "";
}

Greeting classify_text(std::string_view bytes) {
  const bool is_full = bytes.size() >= greeting_bytes_max;
  const std::string_view text =
      bytes.substr(std::min(bytes.find_first_not_of(blanks), bytes.size()));
  const std::string_view line = text.substr(0, text.find('\n'));
  const std::string_view method = line.substr(0, line.find_first_of(blanks));
  if (!std::ranges::all_of(method, is_token_character)) return {Protocol::other};
  const std::string_view rest =
      line.substr(std::min(line.find_first_not_of(blanks, method.size()), line.size()));
  const std::string_view target = rest.substr(0, rest.find_first_of(blanks));
  const bool is_url = target.starts_with('/') || target.find("://") != std::string_view::npos;
  if (line.size() == text.size()) {
    if (!is_full) return {.may_be_complete = true};
    // Servers skip any number of blanks in a request's first line.
    const auto is_blank = [](char letter) { return blanks.find(letter) != std::string_view::npos; };
    const bool is_padded =
        std::cmp_greater(std::ranges::count_if(bytes, is_blank), bytes.size() / 2);
    return {is_url || is_padded ? Protocol::http1 : Protocol::other};
  }
  if (bytes.starts_with("PRI * HTTP/2.0")) return {Protocol::http2};
  const std::string_view version =
      rest.substr(std::min(rest.find_first_not_of(blanks, target.size()), rest.size()));
  // Some servers need no version, or take another protocol's. The brace is for NATS.
  const bool is_http = is_url || target == "*" || boost::icontains(version, "HTTP/") ||
                       (method == "CONNECT" && !target.empty() && !target.starts_with('{'));
  return is_http ? Greeting{Protocol::http1, host_in(text)} : Greeting{Protocol::other};
}

}  // namespace

Greeting classify_greeting(std::string_view bytes) {
  if (bytes.empty()) return {};
  bytes = bytes.substr(0, greeting_bytes_max);
  return may_open_tls(bytes[0]) ? classify_tls(bytes) : classify_text(bytes);
}

bool begins_like_http2_server(std::string_view bytes) {
  using namespace std::string_view_literals;
  return bytes.size() >= 9 && bytes.starts_with("\0\0"sv) && bytes.substr(3, 6) == "\4\0\0\0\0\0"sv;
}

}  // namespace airlock::net
