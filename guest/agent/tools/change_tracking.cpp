// Each user's tracker is a process of its own, so that it outlives links and servers. Tools reach
// it on an abstract socket, with one question and its answer for each connection.

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>

#include "guest/agent/refusal.hpp"
#include "guest/agent/tool_process.hpp"
#include "guest/agent/tools/change_tracker.hpp"
#include "guest/agent/tools/file_access.hpp"
#include "guest/agent/tools/file_tools.hpp"

namespace airlock::guest {
namespace {

using Json = nlohmann::json;

constexpr const char* tracker_name = "airlock-changes";
constexpr std::string_view not_tracking = "{\"enabled\":false}\n";

/// A socket that `attach`, which is bind or connect, has joined to the user's tracker's address.
Descriptor tracker_socket(int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (tracker_name + ('-' + std::to_string(getuid())))
      .copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Descriptor made(check(socket(AF_UNIX, SOCK_STREAM, 0), "make a socket"));
  if (attach(made.number(), reinterpret_cast<sockaddr*>(&address), sizeof address) < 0) return {};
  return made;
}

bool peer_is_same_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.number(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == getuid();
}

std::string read_to_end(const Descriptor& socket) {
  std::string all;
  for (std::string_view block; !(block = read_block(socket.number())).empty();) all += block;
  return all;
}

/// Empty if there is no tracker, or if it has stopped on hearing the question.
std::string ask_tracker(const Json& question) {
  const Descriptor socket = tracker_socket(connect);
  if (!socket.is_open()) return {};
  if (!peer_is_same_user(socket)) {
    throw Refused("conflict", "another user's process has taken the change tracker's socket");
  }
  write_all(socket.number(), question.dump());
  shutdown(socket.number(), SHUT_WR);
  return read_to_end(socket);
}

// A question with `rules` asks it to stop unless it has those.
[[noreturn]] void serve(ChangeTracker& tracker, const std::string& rules, Descriptor listener) {
  for (;;) {
    try {
      tracker.run_until_readable(listener);
      const Descriptor asker(accept(listener.number(), nullptr, nullptr));
      if (!peer_is_same_user(asker)) continue;
      const Json question = Json::parse(read_to_end(asker));
      if (question.value("rules", rules) != rules) {
        listener.close();  // First, so that the asker finds the address free.
        _exit(0);
      }
      write_all(asker.number(), tracker.journal().report(question));
    } catch (const std::exception& error) {
      report(error.what());
    }
  }
}

TrackingRules rules_from(const Tool& tool) {
  TrackingRules rules;
  for (const Json& root : tool.request.at("roots")) {
    rules.roots.push_back(without_final_slash(path_from(tool, root)));
    require_folder(rules.roots.back());
  }
  if (rules.roots.empty()) {
    for (const std::string& root : {tool.account.home, std::string("/tmp")}) {
      if (root != "/" && status_if_present(root)) rules.roots.push_back(root);
    }
  }
  for (const Json& glob : tool.request.at("include_globs")) {
    rules.include_globs.push_back(bytes_of_name(glob));
  }
  for (const Json& glob : tool.request.at("exclude_globs")) {
    rules.exclude_globs.push_back(bytes_of_name(glob));
  }
  return rules;
}

void start_tracker(ChangeTracker& tracker, const std::string& rules) {
  Descriptor listener = tracker_socket(bind);
  if (!listener.is_open()) throw Refused("conflict", "another request is enabling change tracking");
  check(listen(listener.number(), SOMAXCONN), "listen");
  if (check(fork(), "make a process") != 0) return;
  detach_from_tool();
  prctl(PR_SET_NAME, tracker_name);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  serve(tracker, rules, std::move(listener));
}

}  // namespace

Json enable_tracking(const Tool& tool) {
  const TrackingRules rules = rules_from(tool);
  // Before the old one is stopped, which a failure then leaves alone.
  ChangeTracker tracker(rules);
  const Json question{{"rules", rules.text()}, {"since_ms", INT64_MAX}};
  std::string answer = ask_tracker(question);
  if (answer.empty()) {
    start_tracker(tracker, rules.text());
    answer = tracker.journal().report(question);
  }
  write_all(tool.pipe, answer);
  return Json::object();
}

Json disable_tracking(const Tool& /*tool*/) {
  ask_tracker({{"rules", ""}});
  return Json::object();
}

Json send_tracked_changes(const Tool& tool) {
  const std::string answer = ask_tracker(tool.request.at("query"));
  write_all(tool.pipe, answer.empty() ? not_tracking : std::string_view(answer));
  return Json::object();
}

}  // namespace airlock::guest
