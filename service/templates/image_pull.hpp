#pragma once

#include "service/templates/running_build.hpp"

namespace airlock {

/// Pulls an image in a sandbox of its own, which may reach public addresses, and runs nothing of
/// the image's. The value is the image's `config`.
Task<CachedWork> pull_image(const RunningBuild& build, std::string reference);

}  // namespace airlock
