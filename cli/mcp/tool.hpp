#pragma once

#include "cli/client/api_client.hpp"
#include "cli/flags/options.hpp"

namespace airlock::cli::mcp {

/// One call of a tool, on a thread of its own.
struct ToolCall {
  const RunOptions& defaults;
  const Endpoint& server;
  const StopSignal& cancellation;
  ApiClient& client;
  Json arguments;  ///< They fit the schema, and its defaults are filled in.
  std::function<void(const std::string&)> report_progress;  ///< Any thread may call it.

  /// Null if it was left out.
  [[nodiscard]] Json argument(const char* name) const { return arguments.value(name, Json()); }
  /// Throws if the sandbox has a credential that whoever started this server has not chosen.
  void require_chosen_credentials(const std::string& id) const;

  /// The id for the argument `sandbox`, once it has passed that check.
  [[nodiscard]] std::string sandbox() const;
  [[nodiscard]] Json user() const { return arguments.value("user", Json(defaults.user)); }
};

enum class Effect { reads, adds, may_destroy };

struct Tool {
  std::string name;
  std::string description;
  Effect effect;
  Json properties;  ///< A JSON Schema for each argument.
  std::vector<std::string> required;
  /// Returns an object, which counts as a failure if it has an `error`. It may throw instead.
  Json (*run)(const ToolCall&);

  /// As `tools/list` shows it.
  [[nodiscard]] Json describe() const;
  /// Returns the arguments with defaults, or throws what is wrong with them.
  [[nodiscard]] Json check(const Json& arguments) const;
};

Json text_schema(const char* description);
Json integer_schema(const char* description, std::int64_t least, std::int64_t most,
                    std::optional<std::int64_t> usual = {});
Json sandbox_schema();
Json user_schema();
Json environment_schema();

std::vector<Tool> sandbox_tools();
std::vector<Tool> step_tools();
Tool command_tool();
Tool port_tool();
std::vector<Tool> file_tools();

}  // namespace airlock::cli::mcp
