#pragma once

#include "base/json.hpp"

namespace airlock::cli {

using TableRow = std::vector<std::string>;

/// Prints rows in columns, the first as the heading. Cells are shown as plain text.
void print_table(std::vector<TableRow> rows);

/// Prints indented JSON in ASCII, so that a terminal obeys none of it.
void print_json(const Json& json);

/// A number of bytes in MiB, or a dash for null.
std::string mebibytes_cell(const Json& bytes);

/// Such as "5 minutes ago".
std::string time_since(Instant then);

}  // namespace airlock::cli
