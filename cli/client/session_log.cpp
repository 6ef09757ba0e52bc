#include "cli/client/session_log.hpp"

#include "cli/client/operations.hpp"
#include "cli/client/remote_command.hpp"
#include "cli/terminal/terminal.hpp"

namespace airlock::cli {

SessionLog::SessionLog(const Endpoint& server, const std::string& sandbox, std::string session)
    : token_(server.token),
      path_(sandbox_path(sandbox) + "/sessions/" + session + "/output"),
      session_(std::move(session)) {}

bool SessionLog::show(ApiClient& client, bool follow) {
  bool ended = false;
  bool closed = false;
  const auto take = [&](const Json& event, const std::string& id) {
    const Json& type = event.at("type");
    if (type == "error") throw Failure(Errc::internal, event.at("message"));
    if (type == "resync_required") complain("some output of " + session_ + " is no longer kept");
    write_output_event(event, interruption());
    ended = ended || type == "process_exited";
    closed = type == "closed";
    if (event.contains("late_session_id")) late_session_ = event.value("late_session_id", "");
    if (type == "backend_reconnecting") complain(event.value("message", ""));
    if (!id.empty()) last_event_id_ = id;
  };
  client.persist([&] {
    client.follow(path_ + (follow ? "" : "?follow=false"), token_, std::string(last_event_id_),
                  take);
    if (!closed) throw Failure(Errc::link_lost, "the server ended the output early");
  });
  return ended;
}

}  // namespace airlock::cli
