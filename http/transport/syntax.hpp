#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/time.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

/// Decimal digits and nothing else.
std::optional<std::uint64_t> parse_unsigned(std::string_view text);

/// Whether the header, a list of media types with parameters, names `type`.
bool names_media_type(const Request& request, std::string_view header, std::string_view type);

/// Whether the header, a comma-separated list, has `item`, which is in lower case.
bool lists(const Request& request, std::string_view header, std::string_view item);

/// The items that are not empty, without the spaces around them.
std::vector<std::string> split_list(std::string_view list, char separator);

/// The token of `Authorization: Bearer`, or nothing.
std::string bearer_token(const Request& request);

/// The seconds of `Prefer: wait=N` (RFC 7240).
std::optional<std::uint64_t> preferred_wait(const Request& request);

/// For ASCII, with no look-up of a locale for each letter.
std::string in_lower_case(std::string_view text);

}  // namespace airlock::http
