#pragma once

#include "actors/runners/services.hpp"
#include "events/log/output_writer.hpp"

namespace airlock {

class Runners;

protocol::Signal last_signal_of(const Session& session);

/// Starts one command in its guest and moves its output into the store, over as many links as it
/// takes, until it can report the end. The bytes never pass through an actor.
class SessionRunner {
 public:
  SessionRunner(const Services& services, Runners& runners, Session session, ActorHold hold)
      : services_(services),
        runners_(runners),
        session_(std::move(session)),
        hold_(std::move(hold)) {}

  static bool has_work(const Session& session) { return session.in_guest(); }

  Task<void> run();
  void observe(const Session& session, ActorHold hold);
  /// Call it when the sandbox has moved: another node follows the command from now on.
  void leave() { has_left_ = true; }

  [[nodiscard]] const Session& session() const { return session_; }
  /// How much output is durable. Unknown until the store has been opened.
  [[nodiscard]] std::optional<std::uint64_t> output_length() const { return output_length_; }

 private:
  Task<void> follow_on_one_link();
  Task<void> erase_secrets();
  Task<protocol::Run> request_for(Sandbox sandbox);
  Task<protocol::Exit> store_output(ProcessStream& stream);
  [[nodiscard]] bool ends_step() const;
  Task<void> report_exit(protocol::Exit exit, std::optional<SessionStarted> unreported = {});
  Task<void> report_refusal(Error refusal);
  Task<void> report_end(ProcessEnd end);
  Task<void> report(SessionCommand outcome);
  [[nodiscard]] std::uint64_t offset_in_guest() const;
  void publish_length();

  const Services& services_;
  Runners& runners_;
  Session session_;
  ActorHold hold_;
  std::optional<OutputWriter> writer_;
  std::optional<std::uint64_t> output_length_;
  bool has_left_ = false;
};

}  // namespace airlock
