#include "cli/operations.hpp"

#include "cli/sandbox_names.hpp"
#include "cli/terminal.hpp"

namespace airlock::cli {
namespace {

// The server lets sandboxes share a name, but then neither could be called by it.
void require_free_name(ApiClient& client, const std::string& name) {
  client.for_each("/v1/sandboxes", [&](const Json& other) {
    if (sandbox_name(other) != name) return;
    throw Failure(Errc::conflict, "the sandbox " + short_id(other.at("id").get<std::string>()) +
                                      " has the name '" + name + "'; delete it or choose another");
  });
}

}  // namespace

std::string begin_action(ApiClient& client, const std::string& sandbox, const std::string& action,
                         const Json& body) {
  const std::string path = sandbox_path(sandbox);
  return client
      .call(action == "delete" ? ApiRequest{"DELETE", path}
                               : ApiRequest{"POST", path + ':' + action, body})
      .at("operation_id");
}

Json await_success(ApiClient& client, const std::string& operation) {
  for (;;) {
    Json now = client.call({"GET", "/v1/operations/" + operation, {}, {"Prefer: wait=300"}});
    if (now.at("state") == "succeeded") return now;
    if (!now.at("terminal_error").is_null()) {
      throw Failure(Errc::operation_failed, now["terminal_error"].at("message"));
    }
  }
}

ScopedSandbox::ScopedSandbox(const Endpoint& server, const Json& request) : server_(server) {
  // Not interruptible: only the answer tells what there is to delete.
  const Json accepted = ApiClient(server, nullptr).call({"POST", "/v1/sandboxes", request});
  id_ = accepted.at("sandbox_id");
  operation_ = accepted.at("operation_id");
}

const std::string& ScopedSandbox::running(const StopSignal& stop) const {
  ApiClient client(server_, &stop);
  await_success(client, operation_);
  return id_;
}

ScopedSandbox::~ScopedSandbox() {
  if (kept_) return;
  try {
    ApiClient client(server_, nullptr);
    client.call({"DELETE", sandbox_path(id_), {}, {"Prefer: wait=60"}});
  } catch (const std::exception& exception) {
    if (error_of(exception).code == Errc::not_found) return;
    complain("the sandbox " + id_ + " could not be deleted: " + exception.what());
  }
}

Json create_running_sandbox(const Endpoint& server, const StopSignal& stop, const Json& request) {
  ApiClient client(server, &stop);
  const Json name = request.value("name", Json());
  if (name.is_string() && !name.get_ref<const std::string&>().empty()) {
    require_free_name(client, name);
  }
  ScopedSandbox sandbox(server, request);
  Json described = client.call({"GET", sandbox_path(sandbox.running(stop))});
  sandbox.keep();
  return described;
}

std::vector<Json> fork_children(ApiClient& client, const std::string& sandbox, int count) {
  const Json operation = perform_action(client, sandbox, "fork", {{"count", count}});
  std::vector<Json> children;
  for (const Json& child : operation.at("result").at("results")) {
    children.push_back(client.call({"GET", sandbox_path(child.at("sandbox_id"))}));
  }
  return children;
}

}  // namespace airlock::cli
