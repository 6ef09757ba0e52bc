#pragma once

#include "events/template.hpp"

namespace airlock {

/// Fills in `$NAME`, and `${NAME}` with `:-`, `-`, `:+` or `+`. `\$` is a dollar sign.
/// Faults are thrown as `invalid_request`, and quote no value.
std::string expand_variables(std::string_view text, const Variables& variables);

/// Quotes `text` for a shell.
std::string quote_word(std::string_view text);

}  // namespace airlock
