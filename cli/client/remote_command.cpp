#include "cli/client/remote_command.hpp"

#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/crypto.hpp"
#include "cli/client/operations.hpp"
#include "cli/client/session_log.hpp"
#include "cli/client/sleep_notice.hpp"
#include "cli/commands/commands.hpp"

namespace airlock::cli {
namespace {

constexpr int not_executable_status = 126;
constexpr int not_found_status = 127;
constexpr std::size_t input_block_bytes = 256 * 1024;
constexpr int input_retry_milliseconds = 250;
constexpr std::chrono::seconds late_output_silence{2};
constexpr std::chrono::minutes late_output_time_max{1};

bool is_asleep(const Error& refusal) {
  constexpr std::array states{"pausing", "paused", "suspending", "suspended"};
  return std::ranges::any_of(states, [&](const char* state) {
    return std::ranges::count(refusal.details, Detail{"state", state}) > 0;
  });
}

/// Posts input, and retries for as long as the sandbox is paused or suspended.
void post_input(ApiClient& client, const StopSignal& stop, const std::string& path,
                const Json& body) {
  for (;; stop.wait(-1, 0, input_retry_milliseconds)) {
    try {
      client.call({"POST", path, body});
      return;
    } catch (const Failure& refusal) {
      if (!is_asleep(refusal.error())) throw;
    }
  }
}

/// Sends one block of input. An empty block closes the input.
void send_input(ApiClient& client, const StopSignal& stop, const std::string& path,
                std::uint64_t offset, std::string_view bytes) {
  post_input(client, stop, path,
             {{"offset", offset}, {"data_base64", to_base64(bytes)}, {"close", bytes.empty()}});
}

/// Shows what the command's descendants, such as a slow filter, still print before the sandbox is
/// deleted. A daemon may never stop printing, so this ends after a silence or a time limit.
void show_late_output(const Endpoint& server, const std::string& sandbox,
                      const std::string& session) {
  using std::chrono::steady_clock;
  ApiClient client(server, &interruption());
  SessionLog log(server, sandbox, session);
  const auto give_up_at = steady_clock::now() + late_output_time_max;
  auto heard_at = steady_clock::now();
  for (std::string place; !log.show(client, false); place = log.place()) {
    const auto now = steady_clock::now();
    if (log.place() != place) heard_at = now;
    if (now >= std::min(give_up_at, heard_at + late_output_silence)) {
      return complain("processes that still hold the command's output end with the sandbox");
    }
    interruption().wait(-1, 0, input_retry_milliseconds);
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
      if (got < 0 && errno != EBADF) throw_system_failure("read the input");
      const std::size_t count = std::max<ssize_t>(got, 0);
      send_input(client, stop_, path, offset, {block.data(), count});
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

}  // namespace

Json environment_from_flags(const std::vector<std::string>& settings) {
  Json env = Json::object();
  for (const std::string& setting : settings) {
    const std::size_t equals = setting.find('=');
    // A name alone passes this process's value on, which keeps a secret off the command line.
    const char* value =
        equals == std::string::npos ? std::getenv(setting.c_str()) : &setting[equals + 1];
    if (value == nullptr) {
      throw Failure(Errc::invalid_request, "--env " + setting + ": it is not set here");
    }
    env[setting.substr(0, equals)] = value;
  }
  return env;
}

Json command_request(const RunOptions& options) {
  Json request{{"command", options.argv},
               {"env", environment_from_flags(options.env)},
               {"user", options.user},
               {"cwd", options.cwd},
               {"timeout", options.timeout}};
  std::ignore = request_text(request);  // Refuse bad UTF-8 before a sandbox is created.
  return request;
}

int CannotStart::exit_status() const {
  return code() == Errc::not_found ? not_found_status : not_executable_status;
}

void write_output(int descriptor, std::string_view bytes, const StopSignal& stop) {
  while (!bytes.empty()) {
    stop.wait(descriptor, POLLOUT);
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EPIPE) throw OutputClosed{};
    if (written < 0 && errno != EINTR && errno != EAGAIN) throw_system_failure("write the output");
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void write_output_event(const Json& event, const StopSignal& stop) {
  const Json& type = event.at("type");
  if (type != "stdout" && type != "stderr") return;
  write_output(type == "stdout" ? STDOUT_FILENO : STDERR_FILENO,
               from_base64(event.at("data_base64").get_ref<const std::string&>()).value(), stop);
}

RemoteCommand::RemoteCommand(const Endpoint& server, const StopSignal& stop,
                             const std::string& sandbox, Json request, Input input)
    : server_(server), stop_(stop), client_(server, &stop), sandbox_(sandbox), input_(input) {
  request["stdin"] = true;
  session_ = client_.call({"POST", sandbox_path(sandbox) + "/commands", request}).at("session_id");
  // A terminal's input cannot be closed.
  const bool closes = input == Input::closed && !request.contains("pty");
  try {
    // The first input starts the command. If the sandbox is paused meanwhile, the command starts
    // when it wakes, so keep waiting.
    post_input(client_, stop_, process_path() + ":input", {{"offset", 0}, {"close", closes}});
  } catch (const Stopped&) {
    kill();
    throw;
  } catch (const Failure& refusal) {
    if (refusal.code() == Errc::not_found || refusal.code() == Errc::forbidden) {
      throw CannotStart(refusal.error());
    }
    // A plain conflict only means that the command has already ended.
    if (refusal.code() != Errc::conflict || !refusal.error().details.empty()) throw;
  }
}

std::string RemoteCommand::process_path() const {
  return sandbox_path(sandbox_) + "/processes/" + session_;
}

void RemoteCommand::feed(std::string_view bytes) try {
  for (std::uint64_t offset = 0;;) {
    const std::string_view block = bytes.substr(offset, input_block_bytes);
    send_input(client_, stop_, process_path() + ":input", offset, block);
    if (block.empty()) return;
    offset += block.size();
  }
} catch (const Failure& refusal) {
  if (refusal.code() != Errc::conflict) throw;
}

Json RemoteCommand::follow(const std::function<void(const Json&)>& handle) {
  Json ending;
  std::string last_event_id;
  client_.persist([&] {
    const Json attach =
        client_.call({"POST", sandbox_path(sandbox_) + "/sessions/" + session_ + ":attach"});
    client_.follow(attach.at("events_url"), attach.at("token"), std::string(last_event_id),
                   [&](const Json& event, const std::string& id) {
                     if (event.at("type") == "error") {
                       throw Failure(Errc::internal, event.at("message"));
                     }
                     if (event.at("type") == "process_exited") ending = event;
                     handle(event);
                     if (!id.empty()) last_event_id = id;
                   });
    if (ending.is_null()) throw Failure(Errc::link_lost, "the server ended the output early");
  });
  return ending;
}

int RemoteCommand::pass_through() {
  std::optional<InputForwarder> forwarder;
  if (input_ == Input::open) forwarder.emplace(server_, process_path() + ":input");
  const Json ending = follow([this](const Json& event) {
    if (event.at("type") == "resync_required") {
      throw Failure(Errc::internal,
                    "output was dropped before it was read; raise --output-limit-mib");
    }
    write_output_event(event, stop_);
  });
  late_session_ = ending.value("late_session_id", "");
  if (ending.contains("reason")) complain("the command ended: " + ending.value("reason", ""));
  return ending.at("status") == "unknown" ? run_failed_status : ending.at("exit_code").get<int>();
}

void RemoteCommand::kill() const try {
  ApiClient(server_, nullptr).call({"POST", process_path() + ":kill"});
} catch (const std::exception& exception) {
  complain("the command " + session_ + " could not be killed: " + exception.what());
}

int run_remote_command(const Endpoint& server, const std::string& sandbox, Json request) try {
  const SleepNotice notice(server, sandbox);
  RemoteCommand command(server, interruption(), sandbox, std::move(request),
                        RemoteCommand::Input::open);
  const int status = command.pass_through();
  if (!command.late_session().empty()) show_late_output(server, sandbox, command.late_session());
  return status;
} catch (const CannotStart& refusal) {
  complain(refusal.what());
  return refusal.exit_status();
} catch (const OutputClosed&) {
  return signal_status_base + SIGPIPE;
}

}  // namespace airlock::cli
