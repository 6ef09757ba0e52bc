#pragma once

#include "cli/api_client.hpp"

namespace airlock::cli {

/// Runs a command in a sandbox with this process's input and output, and returns the status that
/// this process should exit with. `command` is the body of the native API's request.
int run_remote_command(const Endpoint& server, const std::string& sandbox, Json command);

/// A sandbox that is deleted when this goes.
class ScopedSandbox {
 public:
  ScopedSandbox(const Endpoint& server, const std::string& template_reference,
                const Json& network_policy = {});
  ScopedSandbox(const ScopedSandbox&) = delete;
  ~ScopedSandbox();

  /// Waits until the sandbox runs and returns its id, or throws why it never will.
  [[nodiscard]] const std::string& running() const;

 private:
  Endpoint server_;
  std::string id_;
  std::string operation_;
};

}  // namespace airlock::cli
