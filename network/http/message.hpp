#pragma once

#include <optional>
#include <string>
#include <vector>

namespace airlock::net {

/// In the order and the letter case that they came in.
using Headers = std::vector<std::pair<std::string, std::string>>;

struct RequestHead {
  std::string method;
  std::string target;
  std::string authority;  ///< HTTP/2's. Empty if there is none.
  Headers headers;
};

/// What the gateway answers in a server's place.
struct Refusal {
  int status = 0;
  std::string text;
};

/// The most that a request's or an answer's head may have.
inline constexpr std::size_t head_bytes_max = 128 * 1024;

/// These take `name` in lower case.
bool is_header(const Headers::value_type& header, std::string_view name);
/// The first one's value. Null if there is none.
const std::string* find_header(const Headers& headers, std::string_view name);
void remove_header(Headers& headers, std::string_view name);
/// Whether any header of that name has one of the words in it, in any letter case.
bool mentions(const Headers& headers, std::string_view name,
              std::initializer_list<const char*> words);

bool is_token_character(char letter);

struct Authority {
  std::string host;  ///< In a canonical form, with no brackets.
  bool is_name = false;
  std::optional<int> port;

  bool operator==(const Authority&) const = default;
};

/// From `HOST` or `HOST:PORT`.
std::optional<Authority> parse_authority(std::string_view text);

}  // namespace airlock::net
