#pragma once

#include <cstdint>
#include <string>

namespace airlock {

inline constexpr std::size_t ordinal_bytes = 8;

/// A number as bytes that sort as it does.
std::string encode_ordinal(std::uint64_t number);
/// Reads the start of `bytes`.
std::uint64_t decode_ordinal(std::string_view bytes);

}  // namespace airlock
