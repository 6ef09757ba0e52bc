#include "network/http/message.hpp"

#include <boost/beast/core/string.hpp>

#include <boost/algorithm/string/predicate.hpp>
#include "events/destination.hpp"
#include "network/address.hpp"

namespace airlock::net {

bool is_header(const Headers::value_type& header, std::string_view name) {
  return header.first.size() == name.size() && boost::beast::iequals(header.first, name);
}

const std::string* find_header(const Headers& headers, std::string_view name) {
  const auto found =
      std::ranges::find_if(headers, [&](const auto& header) { return is_header(header, name); });
  return found == headers.end() ? nullptr : &found->second;
}

void remove_header(Headers& headers, std::string_view name) {
  std::erase_if(headers, [&](const auto& header) { return is_header(header, name); });
}

bool mentions(const Headers& headers, std::string_view name,
              std::initializer_list<const char*> words) {
  return std::ranges::any_of(headers, [&](const auto& header) {
    return is_header(header, name) && std::ranges::any_of(words, [&](const char* word) {
             return boost::icontains(header.second, word);
           });
  });
}

bool is_token_character(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         std::string_view("!#$%&'*+-.^_`|~").find(letter) != std::string_view::npos;
}

std::optional<Authority> parse_authority(std::string_view text) {
  const std::optional<Destination> parsed = parse_destination(text);
  if (!parsed) return std::nullopt;
  const std::optional<int> port =
      parsed->ports.empty() ? std::nullopt : std::optional(parsed->ports.front());
  if (parsed->kind == DestinationKind::domain) return Authority{parsed->value, true, port};
  const std::optional<Address> address = parse_address(parsed->value);
  if (!address) return std::nullopt;
  return Authority{address->to_string(), false, port};
}

}  // namespace airlock::net
