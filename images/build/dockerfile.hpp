#pragma once

#include "images/build/build_plan.hpp"

namespace airlock {

struct Dockerfile {
  std::string text;
  std::string context_blob;  ///< A tar archive of the files that it copies. It may be absent.
  Variables arguments;
};

/// Parses a Dockerfile into a plan's origin and steps. Throws `invalid_request`, with the line
/// number, for anything wrong or unsupported.
BuildPlan plan_dockerfile(const Dockerfile& dockerfile);

}  // namespace airlock
