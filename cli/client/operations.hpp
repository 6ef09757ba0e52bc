#pragma once

#include "cli/client/api_client.hpp"

/// Sandbox operations that the command line and the MCP server share.
namespace airlock::cli {

inline std::string sandbox_path(const std::string& id) { return "/v1/sandboxes/" + id; }

/// Asks for an action such as "pause", or for "delete". Returns the operation's id.
std::string begin_action(ApiClient& client, const std::string& sandbox, const std::string& action,
                         const Json& body = Json::object());

/// Returns the operation once it has succeeded, or throws why it never will.
Json await_success(ApiClient& client, const std::string& operation);

inline Json perform_action(ApiClient& client, const std::string& sandbox, const std::string& action,
                           const Json& body = Json::object()) {
  return await_success(client, begin_action(client, sandbox, action, body));
}

/// A colon and the sandbox's `state_reason`, or nothing.
inline std::string why_not_running(const Json& sandbox) {
  const Json& reason = sandbox.at("state_reason");
  return reason.is_object() ? ": " + reason.value("message", "") : "";
}

/// Creates a sandbox, and deletes it in the destructor.
class ScopedSandbox {
 public:
  /// `request` is the body of the native API's create.
  ScopedSandbox(const Endpoint& server, const Json& request);
  /// Forks `parent` once, and waits for that. The child may have failed, and running() is not for
  /// it.
  ScopedSandbox(const Endpoint& server, const std::string& parent, const Json& request);
  ScopedSandbox(const ScopedSandbox&) = delete;
  ~ScopedSandbox();

  [[nodiscard]] const std::string& id() const { return id_; }

  /// Waits until the sandbox runs and returns its id, or throws why it never will.
  [[nodiscard]] const std::string& running(const StopSignal& stop = interruption()) const;

  /// Keeps the destructor from deleting the sandbox.
  void keep() { kept_ = true; }

 private:
  Endpoint server_;
  std::string id_;
  std::string operation_;
  bool kept_ = false;
};

/// Returns the sandbox once it runs. One that fails to start, or is not awaited to the end, is
/// deleted. A name that another sandbox has is refused.
Json create_running_sandbox(const Endpoint& server, const StopSignal& stop, const Json& request);

/// `request` is the body of the native API's fork. Returns the children. Each has left `creating`,
/// but may have failed.
std::vector<Json> fork_children(ApiClient& client, const std::string& sandbox, const Json& request);

}  // namespace airlock::cli
