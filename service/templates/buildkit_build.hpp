#pragma once

#include "service/templates/running_build.hpp"

namespace airlock {

/// Each has BuildKit build the plan's origin. The result may have more layers than a VM has drives.
Task<TemplateImage> build_dockerfile(const RunningBuild& build);
Task<TemplateImage> build_compose_project(const RunningBuild& build);

}  // namespace airlock
