#include "cli/remote_command.hpp"

#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "cli/commands.hpp"
#include "events/support/crypto.hpp"

namespace airlock::cli {
namespace {

constexpr int not_executable_status = 126;
constexpr int not_found_status = 127;
constexpr std::size_t input_block_bytes = 256 * 1024;

struct OutputClosed {};

void write_output(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    interruption().wait(descriptor, POLLOUT);
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EPIPE) throw OutputClosed{};
    if (written < 0 && errno != EINTR && errno != EAGAIN) throw_system_failure("write the output");
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

/// Passes this process's input on, in a thread of its own, until either ends.
class InputForwarder {
 public:
  InputForwarder(const Endpoint& server, std::string path)
      : thread_([this, server, path = std::move(path)] { forward(server, path); }) {}
  ~InputForwarder() { stop_.raise(); }

 private:
  void forward(const Endpoint& server, const std::string& path) const try {
    ApiClient client(server, &stop_);
    std::string block(input_block_bytes, 0);
    for (std::uint64_t offset = 0;;) {
      stop_.wait(STDIN_FILENO, POLLIN);
      const ssize_t got = read(STDIN_FILENO, block.data(), block.size());
      if (got < 0 && (errno == EINTR || errno == EAGAIN)) continue;
      const std::size_t count = std::max<ssize_t>(got, 0);
      client.call({"POST",
                   path,
                   {{"offset", offset},
                    {"data_base64", to_base64({block.data(), count})},
                    {"close", count == 0}}});
      if (count == 0) return;
      offset += count;
    }
  } catch (const Stopped&) {
    return;
  } catch (const std::exception& exception) {
    // A conflict means that the command has ended or closed its input, as it may.
    if (error_of(exception).code == Errc::conflict) return;
    complain(std::string("cannot pass the input on: ") + exception.what());
    interruption().raise();
  }

  StopSignal stop_;
  std::jthread thread_;
};

/// Returns the exit status once the event tells it.
std::optional<int> show_event(const Json& event) {
  const std::string type = event.at("type");
  if (type == "stdout" || type == "stderr") {
    write_output(type == "stdout" ? STDOUT_FILENO : STDERR_FILENO,
                 from_base64(event.at("data_base64").get_ref<const std::string&>()).value());
  }
  if (type == "resync_required") {
    throw Failure(Errc::internal,
                  "output was dropped before it was read; raise --output-limit-mib");
  }
  if (type == "error") throw Failure(Errc::internal, event.at("message"));
  if (type != "process_exited") return std::nullopt;
  if (event.contains("reason"))
    complain("the command ended: " + event["reason"].get<std::string>());
  return event.at("status") == "unknown" ? run_failed_status : event.at("exit_code").get<int>();
}

int show_output(ApiClient& client, const std::string& session_path) {
  std::optional<int> status;
  std::string last_event_id;
  client.persist([&] {
    const Json attach = client.call({"POST", session_path + ":attach"});
    client.follow(attach.at("events_url"), attach.at("token"), std::string(last_event_id),
                  [&](const Json& event, const std::string& id) {
                    if (const std::optional<int> told = show_event(event)) status = told;
                    if (!id.empty()) last_event_id = id;
                  });
    if (!status) throw Failure(Errc::link_lost, "the server ended the output early");
  });
  return *status;
}

}  // namespace

int run_remote_command(const Endpoint& server, const std::string& sandbox, Json command) {
  ApiClient client(server, &interruption());
  const std::string base = "/v1/sandboxes/" + sandbox;
  command["stdin"] = true;
  const std::string session = client.call({"POST", base + "/commands", command}).at("session_id");
  const std::string input_path = base + "/processes/" + session + ":input";
  try {
    client.call({"POST", input_path, {{"offset", 0}}});
  } catch (const Failure& refusal) {
    if (refusal.code() == Errc::not_found || refusal.code() == Errc::forbidden) {
      complain(refusal.what());
      return refusal.code() == Errc::not_found ? not_found_status : not_executable_status;
    }
    if (refusal.code() != Errc::conflict) throw;  // A quick command has ended by now.
  }
  try {
    const InputForwarder input(server, input_path);
    return show_output(client, base + "/sessions/" + session);
  } catch (const OutputClosed&) {
    return signal_status_base + SIGPIPE;
  }
}

ScopedSandbox::ScopedSandbox(const Endpoint& server, const std::string& template_reference,
                             const Json& network_policy)
    : server_(server) {
  // Not interruptible: only the answer tells what there is to delete.
  const Json accepted =
      ApiClient(server, nullptr)
          .call({"POST",
                 "/v1/sandboxes",
                 {{"template", template_reference}, {"network_policy", network_policy}}});
  id_ = accepted.at("sandbox_id");
  operation_ = accepted.at("operation_id");
}

const std::string& ScopedSandbox::running() const {
  ApiClient client(server_, &interruption());
  for (;;) {
    const Json operation =
        client.call({"GET", "/v1/operations/" + operation_, {}, {"Prefer: wait=300"}});
    if (operation.at("state") == "succeeded") return id_;
    if (!operation.at("terminal_error").is_null()) {
      throw Failure(Errc::operation_failed, operation["terminal_error"].at("message"));
    }
  }
}

ScopedSandbox::~ScopedSandbox() {
  try {
    ApiClient client(server_, nullptr);
    client.call({"DELETE", "/v1/sandboxes/" + id_, {}, {"Prefer: wait=60"}});
  } catch (const std::exception& exception) {
    if (error_of(exception).code == Errc::not_found) return;
    complain("the sandbox " + id_ + " could not be deleted: " + exception.what());
  }
}

}  // namespace airlock::cli
