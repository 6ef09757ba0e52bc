#include "events/masking.hpp"

#include <algorithm>
#include <utility>

namespace airlock {
namespace {

constexpr std::string_view password_mask = "***";
constexpr std::string_view white_space = " \t\r\n";
// Forges take a token in the place of a user's name, and their tokens are at least this long.
constexpr std::size_t token_bytes_min = 20;
constexpr std::string_view scheme_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-.";
constexpr char no_quote = ' ';
constexpr char start_of_text = '\0';
constexpr std::size_t nowhere = std::string_view::npos;

bool contains(std::string_view text, std::string_view part) { return text.find(part) != nowhere; }

std::size_t end_before(std::string_view text, std::string_view stops, std::size_t from = 0) {
  return std::min(text.find_first_of(stops, from), text.size());
}

/// Follows a shell's quotes through a text.
struct Quoting {
  char quote = no_quote;
  bool is_escaped = false;

  void take(char next) {
    if (std::exchange(is_escaped, false)) return;
    is_escaped = next == '\\' && quote != '\'';
    if (next == quote) {
      quote = no_quote;
    } else if (quote == no_quote && (next == '\'' || next == '"')) {
      quote = next;
    }
  }
};

/// Where the shell's word ends in `text`, which begins inside `quote`, or else where `stop` first
/// is. A quote that closes the one at the beginning is no part of the word.
std::size_t end_of_word(std::string_view text, char quote, std::string_view stop) {
  Quoting quoting{quote};
  std::size_t end = 0;
  for (; end < text.size(); quoting.take(text[end++])) {
    if (text.substr(end).starts_with(stop)) return end;
    const bool is_bare = quoting.quote == no_quote && !quoting.is_escaped;
    // After a closing quote, only an escaped quote carries the word on, or JSON would be one word.
    const bool ends = quote == no_quote ? contains(" \t\r\n;&|<>()", text.substr(end, 1))
                                        : !contains(R"('"\)", text.substr(end, 1));
    if (is_bare && ends) break;
  }
  return quote != no_quote && end > 0 && text[end - 1] == quote ? end - 1 : end;
}

/// Whether a port, or a variable that stands for one, is all that follows a host's colon.
bool starts_with_port(std::string_view text, bool is_quoted) {
  if (text.starts_with('$') && !is_quoted) {
    const std::size_t end = text.find_first_not_of("${}_ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    // Such a path has its `@` after a slash, as a scoped package's does.
    return end == nowhere || (text[end] == '/' && text.find("/@") + 1 == text.find('@'));
  }
  const std::size_t end = text.find_first_not_of("0123456789");
  if (end == nowhere) return true;
  // Within single quotes, a password can go on after a space or a quote.
  return end > 0 && contains(is_quoted ? "/?#" : "/?#'\"\\ \t\r\n", text.substr(end, 1));
}

/// The `@` before the host of a git remote, which always has a path. E2B's SDKs escape nothing,
/// so there a password can have any character, and can begin like a port.
std::size_t at_of_remote(std::string_view url) {
  const std::size_t path = url.rfind('/');
  std::size_t at = path == nowhere ? nowhere : url.rfind('@', path);
  while (at != nowhere && at > 0 && url[at - 1] == '/') at = url.rfind('@', at - 1);
  return at;
}

/// The `@` that ends the password after the colon at `colon`, if there is one.
std::size_t end_of_password(std::string_view url, std::size_t colon, bool is_for_git,
                            bool is_quoted) {
  if (const std::size_t at = is_for_git ? at_of_remote(url) : nowhere; at != nowhere && at > colon)
    return at;
  const std::size_t first_at = url.find('@', colon);
  if (first_at == nowhere || starts_with_port(url.substr(colon + 1), is_quoted)) return nowhere;
  const std::size_t at = url.rfind('@', end_before(url, "/", first_at));
  return url.substr(at).starts_with("@sha256:") ? nowhere : at;  // An image's tag and digest.
}

/// `url` begins after its `://`. Appends a part of it, masked, and returns that part's length.
std::size_t mask_authority(std::string_view url, bool is_for_git, bool is_quoted,
                           std::string& masked) {
  const std::size_t user_end = end_before(url, ":/?#[ \t\r\n");
  const auto append_user = [&](std::string_view name) {
    masked += name.size() >= token_bytes_min && !contains(name, "@") ? password_mask : name;
  };
  const bool has_colon = url.substr(user_end).starts_with(':');
  if (const std::size_t at =
          has_colon ? end_of_password(url, user_end, is_for_git, is_quoted) : nowhere;
      at != nowhere) {
    append_user(url.substr(0, user_end));
    masked.append(":").append(password_mask);
    return at;
  }
  const std::size_t at = url.substr(0, user_end).rfind('@');
  if (at == nowhere) return 0;
  append_user(url.substr(0, at));
  return at;
}

/// The rest of a URL, from `after` its `://`. `lead` is the character before its scheme. It never
/// goes past the next URL, so that the time stays linear.
std::string_view rest_of_url(std::string_view after, char lead) {
  after = after.substr(0, after.find("://"));
  if (lead == '\'' || lead == '"') return after.substr(0, end_of_word(after, lead, "\n"));
  // An argument that is a URL has passed no shell, so it can have spaces.
  return after.substr(0, end_before(after, lead == start_of_text ? "\n" : white_space));
}

bool runs_git(std::string_view script) {
  return script.starts_with("git ") || contains(script, " git ") || contains(script, "\ngit ") ||
         contains(script, "'git' ");
}

std::string mask_urls(std::string_view text, bool is_for_git) {
  std::string masked;
  for (std::size_t found = 0; (found = text.find("://")) != nowhere;) {
    const std::size_t before = text.substr(0, found).find_last_not_of(scheme_characters);
    const char lead = before != nowhere ? text[before] : (masked.empty() ? start_of_text : ' ');
    const std::string_view url = rest_of_url(text.substr(found + 3), lead);
    masked += text.substr(0, found + 3);
    text.remove_prefix(found + 3 + mask_authority(url, is_for_git, lead == '\'', masked));
  }
  return masked.append(text);
}

/// The length of the secret in `value`, which follows `before` and then `password=`.
std::size_t length_of_password(std::string_view before, std::string_view value, char quote,
                               bool is_for_helper, bool follows_here_document) {
  const bool follows_printf = before.ends_with(R"(\n)");
  const bool begins_input = is_for_helper && (before.empty() || before.back() == quote);
  if (!before.ends_with('\n') && !follows_printf && !begins_input) return 0;
  // An apostrophe in a comment misleads `quote`, so quoted input is also known by how it ends.
  if (before.ends_with('\n')) {
    const std::string_view rest = value.substr(end_before(value, "\n"));
    if (rest.starts_with("\n\n'") || rest.starts_with("\n'")) return value.size() - rest.size();
  }
  // Outside quotes, input for the helper is a here-document or a whole argument.
  if (quote == no_quote && is_for_helper) return end_before(value, "\n");
  // A value that the shell computes is no secret, and an auditor must see how it is computed.
  if (quote != '\'' &&
      (value.starts_with('$') || value.starts_with("\"$") || value.starts_with('`')))
    return 0;
  if (quote == no_quote && follows_here_document) return end_before(value, "\n");
  if (before.ends_with('\n')) return end_of_word(value, quote, "\n");
  return end_of_word(value, quote, R"(\n)");
}

std::string mask_credential_lines(std::string_view text) {
  constexpr std::string_view key = "password=";
  const bool is_for_helper = contains(text, "git credential") || contains(text, "protocol=http");
  const std::size_t here_document = text.find("<<");
  std::string masked;
  Quoting quoting;
  for (std::size_t place = 0; place < text.size();) {
    std::size_t next = std::min(text.find(key, place), text.size());
    const std::string_view before = text.substr(0, next);
    for (const char each : before.substr(place)) quoting.take(each);
    next = std::min(next + key.size(), text.size());
    masked += text.substr(place, next - place);
    const std::size_t length = length_of_password(before, text.substr(next), quoting.quote,
                                                  is_for_helper, here_document < next);
    if (length > 0) masked += password_mask;
    for (const char each : text.substr(next, length)) quoting.take(each);
    place = next + length;
  }
  return masked;
}

}  // namespace

std::string mask_passwords(std::string_view text) {
  return mask_urls(mask_credential_lines(text), runs_git(text));
}

std::vector<std::string> mask_arguments(const std::vector<std::string>& argv) {
  const bool has_git = std::ranges::any_of(
      argv, [](const std::string& word) { return word == "git" || word.ends_with("/git"); });
  std::vector<std::string> masked;
  masked.reserve(argv.size());
  for (const std::string& word : argv) {
    masked.push_back(mask_urls(mask_credential_lines(word), has_git || runs_git(word)));
  }
  return masked;
}

}  // namespace airlock
