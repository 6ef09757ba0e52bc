#pragma once

#include "cli/client/operations.hpp"

/// What the command line and the MCP server share about steps.
namespace airlock::cli {

struct DiffRequest {
  std::uint32_t from = 0;
  std::optional<std::uint32_t> to;
  std::string path = "/";
  bool names_only = false;
};

/// Oldest first.
inline std::vector<Json> steps_of(ApiClient& client, const std::string& sandbox) {
  return client.list(sandbox_path(sandbox) + "/steps");
}

/// One line on what has ended the step.
std::string summary_of_step(const Json& step);

/// A line for each thing that has ended since its parent.
std::vector<std::string> summaries_of_causes(const Json& step);

/// Null unless a command was the last thing to end the step.
Json exit_code_of_step(const Json& step);

/// The files that differ. Without `to`, it compares with the present.
Json diff_of_steps(ApiClient& client, const std::string& sandbox, const DiffRequest& asked);

/// One of those files as `git diff` would show it, with paths from the guest's root.
std::string patch_of_file(const Json& file);

}  // namespace airlock::cli
