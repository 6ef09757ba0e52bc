#pragma once

#include "actors/rules/sandbox_rules.hpp"
#include "actors/rules/shared_rules.hpp"
#include "base/clock.hpp"
#include "events/access.hpp"
#include "events/log/log_writer.hpp"
#include "projections/views.hpp"

namespace airlock {

/// An entity's actor stays in memory for as long as one of these is kept, or it has work.
using ActorHold = SharedGuard<class Entities>;

/// Hears of an entity's state when its actor has loaded it, and after each commit that changes it,
/// before the command is answered. Called on the I/O thread.
class StateObserver {
 public:
  virtual ~StateObserver() = default;
  virtual void observe(const Sandbox& sandbox, ActorHold hold) = 0;
  virtual void observe(const Session& session, ActorHold hold) = 0;
  virtual void observe(const Operation& operation, ActorHold hold) = 0;
};

enum class ActorScheduling {
  on_io_thread,
  stepped,  ///< Only in step(), so that a test decides every interleaving.
};

/// The actors of all entities, made on demand.
///
/// A submission answers with the entity's state once the events are durable, or throws the refusal
/// or the log's error. It cannot be cancelled. Call from the I/O thread.
class Entities {
 public:
  struct Surroundings {
    Runtime runtime;
    const Views& views;
    LogWriter& writer;
    StateObserver& observer;
  };

  Entities(Surroundings surroundings, ActorScheduling scheduling);
  ~Entities();

  /// `companions` are committed in the same append.
  Task<Sandbox> submit(std::string id, SandboxCommand command, Cause cause, Events companions = {});
  Task<Session> submit(std::string id, SessionCommand command, Cause cause);
  Task<Session> submit_together(std::string id, std::vector<SessionCommand> commands);
  /// For the entities of shared_rules.hpp. With no facts, it only loads the state.
  template <class State>
  Task<State> record(std::string id, EntityChange<State> change);

  /// Makes the entity's actor load its state, and so tell the observer.
  Task<void> recall_sandbox(std::string id);
  Task<void> recall_session(std::string id);

  /// With stepped scheduling, lets one actor handle one message. False if none has any.
  bool step();

  /// Ends every actor, dropping unanswered commands. Call it once the I/O thread has stopped.
  void stop();

 private:
  struct System;
  std::unique_ptr<System> system_;
};

}  // namespace airlock
