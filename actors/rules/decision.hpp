#pragma once

#include "events/operation.hpp"
#include "events/session.hpp"

namespace airlock {

/// An operation or a session is asked to record a fact, and its rules say whether it may.
using OperationCommand = Operation::Fact;
using SessionCommand = Session::Fact;

/// Commands for another entity, whose events commit together with the decider's own.
struct Delegation {
  std::string id;
  std::variant<std::vector<OperationCommand>, std::vector<SessionCommand>> commands;
};

/// What a command leads to. With nothing in it, the command succeeds and changes nothing.
template <class State>
struct Decision {
  std::vector<typename State::Fact> facts;
  std::vector<Delegation> delegations;  ///< At most one for each entity.
};

}  // namespace airlock
