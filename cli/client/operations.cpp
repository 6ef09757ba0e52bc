#include "cli/client/operations.hpp"

#include <set>

#include "cli/client/sandbox_names.hpp"
#include "cli/terminal/terminal.hpp"

namespace airlock::cli {
namespace {

constexpr int name_poll_milliseconds = 100;
constexpr int name_polls_max = 100;

/// The ids of the sandboxes that have this name, oldest first.
std::set<std::string> ids_named(ApiClient& client, const std::string& name) {
  std::set<std::string> ids;
  client.for_each("/v1/sandboxes", [&](const Json& sandbox) {
    if (sandbox_name(sandbox) == name) ids.insert(sandbox.at("id").get<std::string>());
  });
  return ids;
}

Failure name_in_use(const std::string& name, const std::string& holder) {
  return {Errc::conflict, "the sandbox " + short_id(holder) + " has the name '" + name +
                              "'; delete it or choose another"};
}

// The server lets sandboxes share a name, but then neither could be called by it. A create keeps
// its name only once it has seen itself alone with it, which no two can do, also in a cluster. Of
// creates at the same moment, the oldest waits for the others to withdraw.
void await_sole_hold_of_name(ApiClient& client, const StopSignal& stop, const std::string& name,
                             const std::string& own) {
  for (int polls = 0;; ++polls) {
    std::set<std::string> rivals = ids_named(client, name);
    rivals.erase(own);
    if (rivals.empty()) return;
    if (*rivals.begin() < own || polls == name_polls_max) throw name_in_use(name, *rivals.begin());
    stop.wait(-1, 0, name_poll_milliseconds);
  }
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
  // This request cannot be interrupted: its answer has the id that the clean-up needs.
  const Json accepted = ApiClient(server, nullptr).call({"POST", "/v1/sandboxes", request});
  id_ = accepted.at("sandbox_id");
  operation_ = accepted.at("operation_id");
}

ScopedSandbox::ScopedSandbox(const Endpoint& server, const std::string& parent, const Json& request)
    : server_(server) {
  ApiClient client(server, nullptr);
  const Json operation = perform_action(client, parent, "fork", request);
  id_ = operation.at("result").at("results").at(0).at("sandbox_id");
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
  const Json given = request.value("name", Json());
  const std::string name = given.is_string() ? given.get<std::string>() : "";
  if (!name.empty()) {
    const std::set<std::string> holders = ids_named(client, name);
    if (!holders.empty()) throw name_in_use(name, *holders.begin());
  }
  ScopedSandbox sandbox(server, request);
  if (!name.empty()) await_sole_hold_of_name(client, stop, name, sandbox.id());
  Json described = client.call({"GET", sandbox_path(sandbox.running(stop))});
  sandbox.keep();
  return described;
}

std::vector<Json> fork_children(ApiClient& client, const std::string& sandbox,
                                const Json& request) {
  const Json operation = perform_action(client, sandbox, "fork", request);
  std::vector<Json> children;
  for (const Json& child : operation.at("result").at("results")) {
    children.push_back(client.call({"GET", sandbox_path(child.at("sandbox_id"))}));
  }
  return children;
}

}  // namespace airlock::cli
