#include <csignal>
#include <future>
#include <map>

#include "cli/client/operations.hpp"
#include "cli/client/remote_command.hpp"
#include "cli/client/sandbox_names.hpp"
#include "cli/client/session_log.hpp"
#include "cli/commands/sandboxes/sandbox_tasks.hpp"
#include "events/ids.hpp"
#include "events/sandbox.hpp"

namespace airlock::cli {
namespace {

/// Shows the output of a sandbox's commands, in the order in which they started.
class SandboxLog {
 public:
  SandboxLog(Endpoint server, std::string sandbox, bool follow)
      : server_(std::move(server)),
        sandbox_(std::move(sandbox)),
        follow_(follow),
        history_(server_, &interruption()),
        output_(server_, &interruption()) {}
  SandboxLog(const SandboxLog&) = delete;
  ~SandboxLog() { interruption().raise(); }  // The followers are awaited next.

  void show() {
    const std::string path = sandbox_path(sandbox_) + "/history";
    if (!follow_) return history_.for_each(path, [this](const Json& event) { take(event); });
    try {
      follow_history(path);
    } catch (const Stopped&) {
      await_followers();  // One that failed has raised the interruption, and knows why.
      throw;
    }
    await_followers();
  }

 private:
  void follow_history(const std::string& path) {
    std::string last_event_id;
    history_.persist([&] {
      history_.follow(path, server_.token, std::string(last_event_id),
                      [&](const Json& event, const std::string& id) {
                        take(event);
                        if (!id.empty()) last_event_id = id;
                      });
      if (!deleted_) throw Failure(Errc::link_lost, "the server ended the history early");
    });
  }

  void take(const Json& event) {
    const std::string type = event.value("type", "");
    const std::string session = event.value("stream", "");
    if (type == StateReached::type) deleted_ = event.at("data").at("state") == "deleted";
    if (type == "session.started" && session.starts_with(id_prefix::process)) begin(session);
    if (type != "session.exited") return;
    // So that the next command's output comes after all of this one's.
    if (auto follower = followers_.extract(session)) follower.mapped().get();
  }

  void begin(const std::string& session) {
    SessionLog log(server_, sandbox_, session);
    if (log.show(output_, false) || !follow_) return;
    followers_[session] = std::async(std::launch::async, [this, log]() mutable {
      try {
        ApiClient client(server_, &interruption());
        log.show(client, true);
      } catch (const Stopped&) {
        return;
      } catch (...) {
        interruption().raise();
        throw;
      }
    });
  }

  void await_followers() {
    while (!followers_.empty()) followers_.extract(followers_.begin()).mapped().get();
  }

  Endpoint server_;
  std::string sandbox_;
  bool follow_;
  ApiClient history_;
  ApiClient output_;
  bool deleted_ = false;
  std::map<std::string, std::future<void>> followers_;  ///< One for each command that runs.
};

}  // namespace

int show_logs(const LogsOptions& options) try {
  const Endpoint server = locate_server(options.data_dir);
  ApiClient client(server, &interruption());
  const std::string sandbox =
      SandboxNames(client, SandboxNames::Among::deleted_too).resolve(options.sandbox);
  if (!options.session) {
    SandboxLog(server, sandbox, options.follow).show();
  } else if (is_id(*options.session, id_prefix::process) ||
             is_id(*options.session, id_prefix::terminal)) {
    SessionLog log(server, sandbox, *options.session);
    log.show(client, options.follow);
    // Late output is not followed, since a daemon may keep it open forever.
    if (is_id(log.late_session(), id_prefix::process)) {
      SessionLog(server, sandbox, log.late_session()).show(client, false);
    }
  } else {
    throw Failure(Errc::invalid_request, "a session's id is proc_ or term_ and a UUID");
  }
  return 0;
} catch (const Stopped&) {
  return interrupted_status();
} catch (const OutputClosed&) {
  return signal_status_base + SIGPIPE;
}

}  // namespace airlock::cli
