#pragma once

#include "events/support/clock.hpp"
#include "images/build_plan.hpp"
#include "vmm-adapter/guest.hpp"

namespace airlock {

/// Starts the service in the background, and waits until it is ready. If it does not get there,
/// throws its last output. `patience` is for each answer of the guest besides.
Task<void> start_service(Clock& clock, Guest& guest, TemplateService service, Duration patience);

}  // namespace airlock
