#pragma once

#include "guest/protocol/messages.hpp"

namespace airlock::guest {

/// What the whole guest is using, from /proc.
protocol::Usage measure_usage();

}  // namespace airlock::guest
