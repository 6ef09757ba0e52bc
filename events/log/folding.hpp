#pragma once

#include "events/log/event_log.hpp"

namespace airlock {

/// Reads a few events at a time, so a long stream costs no more memory than a short one.
template <class State>
Folded<State> fold_stream(const EventLog& log, const std::string& id) {
  constexpr std::size_t events_per_read = 256;
  Folded<State> folded{.state = {.id = id}};
  for (bool has_more = true; has_more;) {
    const Events events = log.read_stream(id, folded.sequence, events_per_read);
    for (const Event& event : events) fold(folded.state, event);
    if (!events.empty()) folded.sequence = events.back().sequence;
    has_more = events.size() == events_per_read;
  }
  return folded;
}

}  // namespace airlock
