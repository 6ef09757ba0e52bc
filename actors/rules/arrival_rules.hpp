#pragma once

#include <span>

#include "events/log/event_log.hpp"
#include "events/sandbox.hpp"
#include "events/session.hpp"

namespace airlock {

/// The states of a sandbox, its sessions and its operations, folded from another node's chain.
struct FoldedChain {
  Sandbox sandbox;
  std::map<std::string, Session> sessions;
  std::map<std::string, Operation> operations;
  std::map<std::string, std::uint64_t> sequences;  ///< The last of each stream.

  void add(const Event& event);
};

struct Arrival {
  SandboxMoved move;
  bool is_whole = true;           ///< Whether the fetched files match the end of the history.
  std::optional<Provision> disk;  ///< The earlier disk that it gets otherwise, if any.
  std::string incarnation;        ///< Set if that disk comes with its memory.
};

/// The events with which a new owner takes the chain up. They commit together with the chain, so
/// no actor ever sees a state that the files here do not bear out.
Events events_of_arrival(FoldedChain chain, const Arrival& arrival, Instant now);

}  // namespace airlock
