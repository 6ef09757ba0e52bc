#pragma once

#include "base/clock.hpp"
#include "images/build/build_plan.hpp"
#include "vmm-adapter/link/guest.hpp"

namespace airlock {

/// Starts each in the background and waits until it is ready, then lists them all on the guest's
/// disk for its later boots. If one does not get ready, throws its last output. `timeout` is for
/// each answer of the guest besides.
Task<void> start_services(Clock& clock, Guest& guest, std::vector<TemplateService> services,
                          Duration timeout);

}  // namespace airlock
