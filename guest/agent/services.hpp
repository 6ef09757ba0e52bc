#pragma once

#include "guest/agent/cgroups.hpp"

namespace airlock::guest {

/// Starts what the template runs in the background, and waits for none of it. For a cold boot:
/// a sandbox that comes from a memory image has it running already. Returns whether there is any.
bool start_template_services(Cgroups& cgroups);

}  // namespace airlock::guest
