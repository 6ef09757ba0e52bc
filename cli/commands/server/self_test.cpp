#include "cli/commands/server/self_test.hpp"

#include <fmt/core.h>

#include <sstream>

#include "base/crypto.hpp"
#include "cli/client/operations.hpp"
#include "cli/client/remote_command.hpp"
#include "cli/terminal/terminal.hpp"

namespace airlock::cli {
namespace {

// One line for each place that can hold state. Without its cache, the guest must read the disk.
constexpr const char* read_state_script = R"sh(
  sync; echo 3 > /proc/sys/vm/drop_caches
  echo "$(sha256sum < /root/self-test)"
  echo "$(sha256sum < /dev/shm/self-test)"
  echo "$(tr '\0' '\n' < "/proc/$(cat /dev/shm/self-test.pid)/environ" | grep ^MARK=)"
)sh";
constexpr std::array state_places{"file on the disk", "file in memory", "running process"};

constexpr const char* write_state_script = R"sh(
  set -e
  head -c 2M /dev/urandom | tee /root/self-test | sha256sum
  head -c 2M /dev/urandom | tee /dev/shm/self-test | sha256sum
  export MARK=$(cat /proc/sys/kernel/random/uuid)
  setsid sleep infinity < /dev/null > /dev/null 2>&1 &
  echo $! > /dev/shm/self-test.pid
  until [ "$(cat /proc/$!/comm)" = sleep ]; do sleep 0.01; done
  echo "MARK=$MARK"
)sh";

using GuestState = std::array<std::string, state_places.size()>;

class SelfTest {
 public:
  SelfTest(const Endpoint& server, const SelfTestListener& passed)
      : server_(server), client_(server, &interruption()), passed_(passed) {}
  SelfTest(const SelfTest&) = delete;
  ~SelfTest();

  void run();

 private:
  /// Times `action` alone.
  void step(std::string_view name, const std::function<void()>& action, std::string_view checked,
            const std::function<void()>& check);
  std::string create();
  GuestState run_script(const std::string& sandbox, const char* script);
  void require_state(const std::string& sandbox, const GuestState& expected, const char* whose);
  void require_phase(const std::string& sandbox, const char* expected);

  Endpoint server_;
  ApiClient client_;
  const SelfTestListener& passed_;
};

// List the sandboxes, since an interrupted fork leaves children whose ids were never returned.
SelfTest::~SelfTest() {
  const Result<Done> outcome = attempt([this] {
    ApiClient client(server_, nullptr);
    for (const Json& sandbox : client.list("/v1/sandboxes")) {
      perform_action(client, sandbox.at("id"), "delete");
    }
    return Done{};
  });
  if (const Error* error = outcome.error()) complain("a sandbox was left: " + error->message);
}

void SelfTest::step(std::string_view name, const std::function<void()>& action,
                    std::string_view checked, const std::function<void()>& check) try {
  const auto start = std::chrono::steady_clock::now();
  action();
  const auto time = std::chrono::round<Duration>(std::chrono::steady_clock::now() - start);
  check();
  passed_(name, time, checked);
} catch (const std::exception& exception) {
  throw Failure(Errc::operation_failed, fmt::format("{} failed: {}", name, exception.what()));
}

std::string SelfTest::create() {
  return create_running_sandbox(server_, interruption(), {{"template", "seed"}}).at("id");
}

GuestState SelfTest::run_script(const std::string& sandbox, const char* script) {
  const Json request{{"command", {"/bin/sh", "-c", script}}, {"user", "root"}, {"timeout", "5m"}};
  std::string printed;
  std::string complaints;
  RemoteCommand command(server_, interruption(), sandbox, request, RemoteCommand::Input::closed);
  const Json ending = command.follow([&](const Json& event) {
    const Json& type = event.at("type");
    if (type != "stdout" && type != "stderr") return;
    (type == "stdout" ? printed : complaints) +=
        from_base64(event.at("data_base64").get_ref<const std::string&>()).value();
  });
  if (ending.at("exit_code") != 0) {
    throw Failure(Errc::operation_failed,
                  fmt::format("a command in the sandbox ended as {}, with status {}: {}",
                              ending.value("status", ""), ending.at("exit_code").dump(),
                              complaints.substr(0, complaints.find('\n'))));
  }
  GuestState state;
  std::istringstream lines(printed);
  for (std::string& line : state) std::getline(lines, line);
  return state;
}

void SelfTest::require_state(const std::string& sandbox, const GuestState& expected,
                             const char* whose) {
  const GuestState found = run_script(sandbox, read_state_script);
  for (std::size_t place = 0; place < found.size(); ++place) {
    if (!found[place].empty() && found[place] == expected[place]) continue;
    throw Failure(Errc::operation_failed,
                  fmt::format("{} {} is missing or wrong", whose, state_places[place]));
  }
}

void SelfTest::require_phase(const std::string& sandbox, const char* expected) {
  const std::string phase = client_.call({"GET", sandbox_path(sandbox)}).at("state");
  if (phase != expected) throw Failure(Errc::operation_failed, "the sandbox is " + phase);
}

void SelfTest::run() {
  std::string sandbox;
  std::string child;
  GuestState first;
  GuestState second;
  const auto act = [&](const char* action, const Json& body = Json::object()) {
    return [this, &sandbox, action, body] { perform_action(client_, sandbox, action, body); };
  };
  const auto require_own = [&](const GuestState& state) {
    require_state(sandbox, state, "the sandbox's");
  };

  // The first create builds or loads the template, which says nothing about the later ones.
  step("template", [&] { sandbox = create(); }, "a first sandbox runs", act("delete"));
  step(
      "create", [&] { sandbox = create(); }, "it keeps a file, memory and a process",
      [&] { require_own(first = run_script(sandbox, write_state_script)); });
  step("checkpoint", act("checkpoint", {{"label", "first"}}), "it runs on unchanged", [&] {
    require_own(first);
    second = run_script(sandbox, write_state_script);
  });
  step(
      "fork", [&] { child = fork_children(client_, sandbox, {{"count", 1}}).at(0).at("id"); },
      "the copy has all three, and its changes stay its own",
      [&] {
        require_state(child, second, "the copy's");
        require_state(child, run_script(child, write_state_script), "the copy's new");
        require_own(second);
        perform_action(client_, child, "delete");
      });
  step("suspend", act("suspend"), "it is suspended", [&] { require_phase(sandbox, "suspended"); });
  step("wake", act("wake"), "all three are as before the suspend", [&] { require_own(second); });
  step("rollback", act("rollback", {{"snapshot_name", "first"}, {"auto_restart", true}}),
       "all three are as at the checkpoint", [&] { require_own(first); });
}

}  // namespace

void run_self_test(const Endpoint& server, const SelfTestListener& passed) {
  SelfTest(server, passed).run();
}

}  // namespace airlock::cli
