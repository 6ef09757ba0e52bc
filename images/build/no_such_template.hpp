#pragma once

#include <string>
#include <vector>

#include "base/error.hpp"

namespace airlock {

/// The `not_found` error for a template. It suggests a similar name from the stock templates and
/// from `own_names`, which must all belong to the caller's tenant.
Failure no_such_template(const std::string& name, std::vector<std::string> own_names);

}  // namespace airlock
