#include "events/masking.hpp"

#include <algorithm>

namespace airlock {
namespace {

constexpr std::string_view password_mask = "***";
constexpr std::string_view white_space = " \t\r\n";
// Forges take a token in the place of a user's name, and their tokens are at least this long.
constexpr std::size_t token_bytes_min = 20;

std::size_t end_before(std::string_view text, std::string_view stops, std::size_t from = 0) {
  return std::min(text.find_first_of(stops, from), text.size());
}

/// Where the shell's single quotes end, in text that begins inside them.
std::size_t end_of_quotes(std::string_view text) {
  for (std::size_t place = 0;;) {
    place = end_before(text, "'", place);
    const std::string_view rest = text.substr(place);
    if (!rest.starts_with(R"('"'"')") && !rest.starts_with(R"('\'')")) return place;
    place += rest[1] == '"' ? 5 : 4;
  }
}

bool starts_with_port(std::string_view text, bool is_quoted) {
  const std::size_t end = text.find_first_not_of("0123456789");
  if (end == std::string_view::npos) return true;
  // Within quotes, a password can go on after a space or an escaped quote.
  const std::string_view next = text.substr(end, 5);
  const bool ends_word = is_quoted ? end_of_quotes(next) == 0 : end_before(next, "'\" \t\r\n") == 0;
  return end > 0 && (ends_word || end_before(next, "/?#") == 0);
}

/// `url` begins after its `://`, and runs on to the end of the text. Appends a part of it, masked,
/// and returns that part's length. E2B's SDKs escape nothing, so a password can have any character.
std::size_t mask_authority(std::string_view url, bool is_quoted, std::string& masked) {
  const std::size_t user_end = end_before(url, ":/?#['\" \t\r\n");
  const std::string_view user = url.substr(0, user_end);
  const auto append_user = [&](std::string_view name) {
    const bool is_token = name.size() >= token_bytes_min && name.find('@') == std::string::npos;
    masked += is_token ? password_mask : name;
  };
  if (!url.substr(user_end).starts_with(':') ||
      starts_with_port(url.substr(user_end + 1), is_quoted)) {
    const std::size_t at = user.rfind('@');
    if (at == std::string_view::npos) return 0;
    append_user(user.substr(0, at));
    return at;
  }
  // No search goes past the next URL, so that the time stays linear.
  url = url.substr(0, url.find("://", user_end + 1));
  url = url.substr(0, is_quoted ? end_of_quotes(url) : end_before(url, white_space));
  const std::size_t first_at = url.find('@', user_end);
  if (first_at == std::string_view::npos) return 0;
  append_user(user);
  masked.append(":").append(password_mask);
  return url.rfind('@', end_before(url, "/", first_at));
}

std::string mask_urls(std::string_view text) {
  constexpr std::string_view scheme_characters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-.";
  std::string masked;
  for (std::size_t found = 0; (found = text.find("://")) != std::string_view::npos;) {
    const std::size_t before = text.substr(0, found).find_last_not_of(scheme_characters);
    const bool is_quoted = before != std::string_view::npos && text[before] == '\'';
    masked += text.substr(0, found + 3);
    text.remove_prefix(found + 3);
    text.remove_prefix(mask_authority(text, is_quoted, masked));
  }
  return masked.append(text);
}

std::string mask_credential_lines(std::string_view text, const std::string& line_end) {
  const std::string start = line_end + "password=";
  std::string masked;
  for (std::size_t found = 0; (found = text.find(start)) != std::string_view::npos;) {
    masked.append(text.substr(0, found + start.size())).append(password_mask);
    text.remove_prefix(found + start.size());
    text.remove_prefix(std::min(text.find(line_end), text.size()));
  }
  return masked.append(text);
}

}  // namespace

std::string mask_passwords(std::string_view text) {
  // The second kind of line end is printf's.
  return mask_urls(mask_credential_lines(mask_credential_lines(text, "\n"), R"(\n)"));
}

}  // namespace airlock
