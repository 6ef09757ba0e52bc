#pragma once

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/typed_actor.hpp>

#include "actors/entity/entities.hpp"

namespace airlock {

template <class State>
using CommandOf =
    std::conditional_t<std::is_same_v<State, Sandbox>, SandboxCommand, typename State::Fact>;

/// An append in the making. It passes from actor to actor, each adding the events of its own
/// stream, and the last one hands it to the log. The outcome travels back the same way.
struct PendingAppend {
  Cause cause;
  Events events;
  std::vector<Delegation> delegations;  ///< The entities that have yet to decide.
  std::optional<Instant> time;          ///< If it has happened earlier, or on another node.
};

/// A sandbox's state takes microseconds to copy, or even to move.
template <class State>
using SharedState = std::shared_ptr<const State>;

template <class State>
struct Submit {
  std::vector<CommandOf<State>> commands;
  PendingAppend pending;
  /// A callback and not a CAF response, because the asker is mostly a coroutine.
  Callback<SharedState<State>> reply;
};

template <class State>
struct StreamLoaded {
  Result<Folded<State>> folded;
};

struct AppendEnded {
  Result<Done> outcome;
};

template <class State>
using EntityHandle = caf::typed_actor<
    // Replies after the events are durable. Submissions are decided one by one, in order.
    caf::reacts_to<Submit<State>>,
    // The actor's own calls to the log end with these.
    caf::reacts_to<StreamLoaded<State>>, caf::reacts_to<AppendEnded>>;

}  // namespace airlock

// In-process only; the log has its own encoding.
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::Submit<airlock::Sandbox>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::Submit<airlock::Session>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::Submit<airlock::Operation>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::StreamLoaded<airlock::Sandbox>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::StreamLoaded<airlock::Session>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::StreamLoaded<airlock::Operation>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::Submit<airlock::Tenant>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::StreamLoaded<airlock::Tenant>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::Submit<airlock::ApiToken>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::StreamLoaded<airlock::ApiToken>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::Submit<airlock::TemplateRecord>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::StreamLoaded<airlock::TemplateRecord>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::Submit<airlock::PoolSetting>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::StreamLoaded<airlock::PoolSetting>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::Submit<airlock::Secret>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::StreamLoaded<airlock::Secret>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(airlock::AppendEnded)
