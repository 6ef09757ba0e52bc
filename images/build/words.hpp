#pragma once

#include "images/build/build_plan.hpp"

/// A Dockerfile's words: quotes, backslashes, `$NAME`, and `${NAME}` with `:-`, `-`, `:+` or `+`.
/// Faults are thrown as `invalid_request`, and quote no value.
namespace airlock {

/// Splits at spaces outside quotes and braces, and leaves each word as it was written.
std::vector<std::string> split_words(std::string_view text);

std::string expand_word(std::string_view word, const Variables& variables);

/// The most that one step's words may expand to. It also bounds all of a Dockerfile's ARGs.
inline constexpr std::size_t expanded_bytes_max = 1024 * 1024;

std::vector<std::string> expand_words(std::vector<std::string> words, const Variables& variables);

/// Quotes `text` so that it expands to itself, both in expand_word() and in a shell.
std::string quote_word(std::string_view text);

}  // namespace airlock
