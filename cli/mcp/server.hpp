#pragma once

#include "cli/flags/options.hpp"

namespace airlock::cli::mcp {

/// `airlock mcp`: the Model Context Protocol on standard input and output. It returns the exit
/// status once the input has ended and every call is answered, or on an interruption.
int serve(const RunOptions& options);

}  // namespace airlock::cli::mcp
