#pragma once

#include "base/json_text.hpp"
#include "events/event.hpp"

namespace airlock {

template <class Fact>
struct PendingFactOf final : PendingFact {
  explicit PendingFactOf(Fact given) : fact(std::move(given)) {}

  void append_to(std::string& text) const override {
    std::visit([&](const auto& alternative) { append_json(text, alternative); }, fact);
  }

  [[nodiscard]] Json tree() const override {
    return std::visit([](const auto& alternative) { return Json(alternative); }, fact);
  }

  Fact fact;
};

/// Like encode_fact(), for an event that only the log and its projector will read.
template <class Fact>
void attach_fact(Fact fact, Event& event) {
  event.type = std::visit([](const auto& alternative) { return alternative.type; }, fact);
  event.version = event_version_newest;
  event.pending = std::make_shared<PendingFactOf<Fact>>(std::move(fact));
}

/// Like fold(), for an event that may have come from attach_fact().
template <class State>
void fold_pending(State& state, const Event& event) {
  if (!event.pending) return fold(state, event);
  state.id = event.stream;
  apply_fact(state, dynamic_cast<const PendingFactOf<typename State::Fact>&>(*event.pending).fact,
             event.time, event.cause);
}

}  // namespace airlock
