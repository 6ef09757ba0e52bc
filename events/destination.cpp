#include "events/destination.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/asio/ip/network_v4.hpp>
#include <boost/asio/ip/network_v6.hpp>
#include <charconv>

namespace airlock {
namespace {

namespace ip = boost::asio::ip;

constexpr std::size_t name_bytes_max = 253;
constexpr std::size_t label_bytes_max = 63;

bool is_v6(const std::string& text) {
  boost::system::error_code error;
  ip::make_network_v6(text.find('/') == std::string::npos ? text + "/128" : text, error);
  return !error;
}

bool is_v4(const std::string& text) {
  boost::system::error_code error;
  ip::make_network_v4(text.find('/') == std::string::npos ? text + "/32" : text, error);
  return !error;
}

}  // namespace

std::optional<std::string> parse_host_name(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  std::string name = boost::to_lower_copy(std::string(text), std::locale::classic());
  if (name.size() > name_bytes_max ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos) {
    return std::nullopt;
  }
  for (std::size_t start = 0, end = 0; start <= name.size(); start = end + 1) {
    end = std::min(name.find('.', start), name.size());
    if (end == start || end - start > label_bytes_max) return std::nullopt;
  }
  // The resolver would take such a name, as 127.1 or 0x7f000001, for an address.
  in_addr address{};
  const bool ends_in_number =
      name.find_first_not_of("0123456789", name.rfind('.') + 1) == std::string::npos;
  if (ends_in_number || inet_aton(name.c_str(), &address) != 0) return std::nullopt;
  return name;
}

bool Destination::covers_name(std::string_view name) const {
  if (kind == DestinationKind::domain) return name == value;
  return kind == DestinationKind::wildcard_domain &&
         name.ends_with(std::string_view(value).substr(1));
}

bool Destination::covers_port(int port) const {
  return ports.empty() || std::ranges::count(ports, port) > 0;
}

std::optional<Destination> parse_destination(std::string_view text) {
  using enum DestinationKind;
  std::string word = boost::trim_copy(std::string(text));
  std::vector<int> ports;
  if (const std::size_t colon = word.rfind(':');
      colon != std::string::npos && colon > 0 &&
      (word.find(':') == colon || word[colon - 1] == ']')) {
    std::uint16_t port = 0;
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data() + colon + 1, end, port).ptr != end || port == 0) return {};
    ports.push_back(port);
    word.resize(colon);
  }
  if (word.starts_with('[') && word.ends_with(']')) {
    word = word.substr(1, word.size() - 2);
    if (!is_v6(word)) return {};
  }
  if (is_v4(word) || is_v6(word)) {
    return Destination{word.find('/') == std::string::npos ? DestinationKind::ip : cidr, word,
                       ports};
  }
  const bool wild = word.starts_with("*.");
  const std::optional<std::string> name = parse_host_name(word.substr(wild ? 2 : 0));
  if (!name) return std::nullopt;
  return Destination{wild ? wildcard_domain : domain, wild ? "*." + *name : *name, ports};
}

}  // namespace airlock
