#pragma once

#include <string_view>

namespace airlock {

/// Sends a line such as `READY=1` as sd_notify(3) describes, if systemd has asked for them.
void tell_service_manager(std::string_view state);

}  // namespace airlock
