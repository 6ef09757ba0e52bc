#pragma once

#include "cli/mcp/tool.hpp"

namespace airlock::cli::mcp {

/// `path` from the root. A relative one starts where run_command runs when it is given no `cwd`.
std::string whole_path(const ToolCall& call, const std::string& sandbox, const std::string& path);

}  // namespace airlock::cli::mcp
