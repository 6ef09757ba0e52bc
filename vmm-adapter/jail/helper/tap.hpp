#pragma once

namespace airlock::jail {

/// Makes the one device of a VM's network namespace, which has no way out but the gate.
void make_tap(unsigned owner);

}  // namespace airlock::jail
