#pragma once

#include <span>

#include "events/log/event_log.hpp"
#include "events/sandbox.hpp"
#include "events/session.hpp"

namespace airlock {

/// The code of a sandbox whose VM went with a node that was given up.
inline constexpr std::string_view node_lost = "node_lost";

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
  /// Whether the fetched files match the end of the history. If not, the sandbox loses its memory.
  bool is_whole = true;
  std::optional<Provision> disk;  ///< The substitute disk that it gets then, if any.
};

/// The events with which a new owner takes the chain up. They commit together with the chain, so
/// no actor ever sees a state that the files here do not bear out.
Events events_of_arrival(FoldedChain chain, const Arrival& arrival, Instant now);

}  // namespace airlock
