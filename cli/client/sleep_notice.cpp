#include "cli/client/sleep_notice.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "cli/client/api_client.hpp"
#include "cli/client/operations.hpp"
#include "cli/terminal/terminal.hpp"
#include "guest/files/uninterrupted.hpp"

namespace airlock::cli {
namespace {

constexpr int state_poll_milliseconds = 2000;

/// The notice for a paused or suspended sandbox. An empty string if the sandbox runs, and no value
/// if there is nothing to report, such as during a transition.
std::optional<std::string> describe_sleep(ApiClient& client, const std::string& id) try {
  const Json sandbox = client.call_once({"GET", sandbox_path(id)});
  const std::string state = sandbox.at("state");
  if (state == "running") return "";
  if (state != "paused" && state != "suspended") return std::nullopt;
  std::string cause;
  if (const Json reason = sandbox.value("state_reason", Json()); reason.is_object()) {
    // The server wakes these by itself.
    if (reason.at("code") == "server_shutdown" || reason.at("code") == "move") return std::nullopt;
    cause = " (" + reason.value("message", "") + ')';
  }
  return fmt::format("the sandbox is {}{}; waiting for `airlock wake {}`", state, cause, id);
} catch (const std::exception&) {
  // The request that the user waits for fails in the same way, and reports it.
  return std::nullopt;
}

void say_on(SleepNotice::Screen screen, const std::string& message) {
  if (screen == SleepNotice::Screen::raw) std::ignore = std::fputs("\r\n", stderr);
  complain(message);
  if (screen == SleepNotice::Screen::raw) std::ignore = std::fputs("\r", stderr);
}

}  // namespace

SleepNotice::SleepNotice(const Endpoint& server, const std::string& sandbox, Screen screen)
    : SleepNotice(server, sandbox, Listener{std::bind_front(say_on, screen), {}}) {}

SleepNotice::SleepNotice(const Endpoint& server, const std::string& sandbox, Listener listener)
    : listener_(std::move(listener)) {
  // The thread inherits the blocked signals, whose handlers expect to interrupt the main one.
  const files::Uninterrupted guard;
  thread_ = std::jthread([this, server, sandbox] { watch(server, sandbox); });
}

void SleepNotice::watch(const Endpoint& server, const std::string& sandbox) const try {
  for (std::string told;;) {
    stop_.wait(-1, 0, state_poll_milliseconds);
    ApiClient client(server, &stop_);
    const std::optional<std::string> now = describe_sleep(client, sandbox);
    if (!now) continue;
    if (*now != told) listener_.say(now->empty() ? "the sandbox runs again" : *now);
    told = *now;
    if (!told.empty() && listener_.while_asleep) listener_.while_asleep();
  }
} catch (const Stopped&) {
  return;
}

}  // namespace airlock::cli
