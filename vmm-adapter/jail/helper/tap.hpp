#pragma once

namespace airlock::jail {

/// Makes the tap device, the only link of a VM's network namespace. `owner` is the VMM's uid.
void make_tap(unsigned owner);

}  // namespace airlock::jail
