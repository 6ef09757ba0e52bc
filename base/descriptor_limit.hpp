#pragma once

namespace airlock {

/// Lets this process open as many files as the host allows, up to half a million. The usual soft
/// limit is 1024.
void raise_descriptor_limit();

}  // namespace airlock
