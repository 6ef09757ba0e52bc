#pragma once

#include "actors/runners/services.hpp"

namespace airlock {

/// By its id or its name. Throws `not_found`.
Task<Volume> find_volume(const Services& services, std::string tenant, std::string reference);

/// Checks the mounts that a create asks for, and fills in the rest of each.
Task<std::vector<VolumeMount>> resolve_mounts(const Services& services, std::string tenant,
                                              std::vector<VolumeMount> mounts);

}  // namespace airlock
