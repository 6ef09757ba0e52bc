#pragma once

#include <cstdint>
#include <string>

namespace airlock {

inline constexpr std::size_t ordinal_bytes = 8;

/// Encodes a number as 8 big-endian bytes, so that byte order is numeric order.
std::string encode_ordinal(std::uint64_t number);
/// Decodes the first 8 of `bytes`. Throws if there are fewer.
std::uint64_t decode_ordinal(std::string_view bytes);

}  // namespace airlock
