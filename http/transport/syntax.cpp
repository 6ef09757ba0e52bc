#include "http/transport/syntax.hpp"

#include <boost/algorithm/string.hpp>
#include <charconv>

namespace airlock::http {
namespace {

/// The items of a comma-separated header, in lower case, without parameters, spaces or quotes.
std::vector<std::string> list_items(const Request& request, std::string_view header) {
  std::vector<std::string> items;
  for (std::string_view rest = request.header(header).value_or(""); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
    std::erase_if(items.emplace_back(in_lower_case(item.substr(0, item.find(';')))),
                  [](char letter) { return letter == ' ' || letter == '\t' || letter == '"'; });
  }
  return items;
}

}  // namespace

std::string in_lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lowered;
}

std::optional<std::uint64_t> parse_unsigned(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

bool names_media_type(const Request& request, std::string_view header, std::string_view type) {
  return lists(request, header, type);
}

bool lists(const Request& request, std::string_view header, std::string_view item) {
  return std::ranges::count(list_items(request, header), item) > 0;
}

std::vector<std::string> split_list(std::string_view list, char separator) {
  std::vector<std::string> items;
  boost::split(items, list, [separator](char character) { return character == separator; });
  for (std::string& item : items) boost::trim(item);
  std::erase(items, "");
  return items;
}

std::string bearer_token(const Request& request) {
  constexpr std::string_view scheme = "bearer ";
  const std::string_view value = request.header("authorization").value_or("");
  if (in_lower_case(value.substr(0, scheme.size())) != scheme) return {};
  // The parser has trimmed its end.
  return std::string(
      value.substr(std::min(value.find_first_not_of(" \t", scheme.size()), value.size())));
}

std::optional<std::uint64_t> preferred_wait(const Request& request) {
  constexpr std::string_view name = "wait=";
  for (const std::string& item : list_items(request, "prefer")) {
    if (item.starts_with(name)) return parse_unsigned(std::string_view(item).substr(name.size()));
  }
  return std::nullopt;
}

}  // namespace airlock::http
