#pragma once

#include "base/clock.hpp"
#include "images/build/build_plan.hpp"
#include "vmm-adapter/link/guest.hpp"

namespace airlock {

/// Starts each service in the guest and waits until it is ready, then lists them all on the guest's
/// disk for later boots. Throws with its last output if a service does not get ready. `timeout`
/// bounds each request to the guest; the ready checks have their own limit.
Task<void> start_services(Clock& clock, Guest& guest, std::vector<TemplateService> services,
                          Duration timeout);

/// A ready check that passes once systemd has started its units, or at once if there is none.
TemplateService wait_for_systemd();

}  // namespace airlock
