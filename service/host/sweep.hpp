#pragma once

#include "actors/runners/services.hpp"

namespace airlock {

/// Removes the files that no event refers to. Files are made before the event that names them and
/// removed after the one that ends them, and a crash can come in between. Run it before any effect,
/// and after set_aside_unaccounted_files() has taken away what no crash can have left.
Task<void> sweep_unreferenced_files(const Services& services);

}  // namespace airlock
