#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/json.hpp"

namespace airlock {

/// Who made something happen.
struct Cause {
  std::string principal = "system";
  std::string request_id;
  bool operator==(const Cause&) const = default;
};

/// A fact on its way from an actor to the log, which writes its text and folds it. To build, read
/// and free a Json tree for that would take a tenth of the server's time.
class PendingFact {
 public:
  virtual ~PendingFact() = default;
  virtual void append_to(std::string& text) const = 0;
  [[nodiscard]] virtual Json tree() const = 0;
};

/// One entry of one stream.
struct Event {
  std::string stream;          ///< The id of the entity.
  std::uint64_t sequence = 0;  ///< From 1, within the stream.
  std::string sandbox;         ///< Whose hash chain it extends: a sandbox's, or a tenant's.
  Instant time;
  Cause cause;
  std::string type;
  int version = 1;  ///< Of `data`, for this type.
  Json data;
  std::shared_ptr<const PendingFact> pending;  ///< Instead of `data`; see pending_fact.hpp.
  bool operator==(const Event&) const = default;
};

using Events = std::vector<Event>;

/// Every type is at version 1. Adding a field with a default keeps the version.
inline constexpr int event_version_newest = 1;

/// Sets an event's type and data. A fact is a described struct with a static `type`.
template <class... Facts>
void encode_fact(const std::variant<Facts...>& fact, Event& event) {
  std::visit(
      [&](const auto& alternative) {
        event.type = alternative.type;
        event.data = alternative;
      },
      fact);
  event.version = event_version_newest;
}

/// Throws if the event is of none of the variant's types, or of a newer version.
template <class Fact>
Fact decode_fact(const Event& event) {
  require_known_version("an event of type " + event.type, event.version, event_version_newest);
  std::optional<Fact> fact;
  boost::mp11::mp_for_each<boost::mp11::mp_transform<std::type_identity, Fact>>([&](auto tag) {
    using Alternative = typename decltype(tag)::type;
    if (event.type == Alternative::type) fact = event.data.get<Alternative>();
  });
  if (fact) return std::move(*fact);
  throw Failure(Errc::failed_precondition,
                "the log holds an event of unknown type " + event.type + "; use a newer Airlock");
}

/// A state that keeps who did something has an `attribute` beside its `evolve`.
template <class State>
void apply_fact(State& state, const typename State::Fact& fact, Instant at, const Cause& cause) {
  evolve(state, fact, at);
  if constexpr (requires { attribute(state, fact, cause); }) attribute(state, fact, cause);
}

/// An entity as it is after an event of its stream.
template <class State>
struct Folded {
  State state;
  std::uint64_t sequence = 0;  ///< That of the last event, or 0 if the stream has none.
};

/// Applies a stored event to the state of the entity that its stream belongs to.
template <class State>
void fold(State& state, const Event& event) {
  state.id = event.stream;
  apply_fact(state, decode_fact<typename State::Fact>(event), event.time, event.cause);
}

}  // namespace airlock
