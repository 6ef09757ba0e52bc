#pragma once

#include "events/event.hpp"

namespace airlock::replay {

/// What happened, in a line for people. It is printable, and cut short if it would be long.
std::string summarize(const Event& event);

/// False for bookkeeping: the steps between a request and its outcome, which `airlock replay` shows
/// only with --all.
bool is_key_event(const Event& event);

std::vector<std::string_view> event_types();

/// Joins the words with shell quoting. Pass the result through printable() before showing it.
std::string command_line(const std::vector<std::string>& argv);

}  // namespace airlock::replay
