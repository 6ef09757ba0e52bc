#pragma once

#include "images/build/build_plan.hpp"

/// A Dockerfile's words: quotes, backslashes, `$NAME`, and `${NAME}` with `:-`, `-`, `:+` or `+`.
/// Faults are thrown as `invalid_request`, and quote no value.
namespace airlock {

/// Splits at spaces outside quotes and braces, and leaves each word as it was written.
std::vector<std::string> split_words(std::string_view text);

std::string expand_word(std::string_view word, const Variables& variables);

/// What one step's words may expand to, and so may all of a Dockerfile's arguments.
inline constexpr std::size_t expanded_bytes_max = 1024 * 1024;

std::vector<std::string> expand_words(std::vector<std::string> words, const Variables& variables);

/// A word that expands to `text`, here and in a shell.
std::string quote_word(std::string_view text);

}  // namespace airlock
