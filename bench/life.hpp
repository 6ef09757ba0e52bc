#pragma once

#include "events/event.hpp"

namespace airlock::bench {

/// The events of a new sandbox that runs a command and is deleted.
Events one_life(Instant now);

}  // namespace airlock::bench
