#pragma once

#include "guest/agent/cgroups.hpp"

namespace airlock::guest {

/// Starts the template's services without waiting, and returns whether there is a list of them.
/// Only for a cold boot: a sandbox restored from a memory image has them running already.
bool start_template_services(Cgroups& cgroups);

}  // namespace airlock::guest
