#pragma once

#include "base/time.hpp"

namespace airlock {

/// Reads a time that a person or a client has written: RFC 3339, in which the zone, the seconds or
/// the whole time of day may be left out. With no zone it is UTC. A fraction of a millisecond is
/// rounded up. Throws `invalid_request`.
Instant parse_time(const std::string& text);

}  // namespace airlock
