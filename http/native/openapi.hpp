#pragma once

#include <string_view>

namespace airlock::embedded {

/// openapi.json, which the build puts into the program.
std::string_view openapi_document();

}  // namespace airlock::embedded
