#pragma once

#include "service/templates/running_build.hpp"

namespace airlock {

/// Carries out a build's plan. `stage` says where it is, and so where it failed. The caller deletes
/// the sandboxes that have the build's id as their name, and removes its scratch folder.
Task<TemplateImage> build_image(const RunningBuild& build, std::string& stage);

}  // namespace airlock
