#pragma once

#include "events/event.hpp"

namespace airlock::replay {

/// What happened, in a line for people. It is printable, and cut short if it would be long.
std::string summarize(const Event& event);

std::vector<std::string_view> event_types();

/// The words as a shell would need them. Not yet printable.
std::string command_line(const std::vector<std::string>& argv);

}  // namespace airlock::replay
