#pragma once

#include <string>

namespace airlock::http::native {

/// The files in openapi/, which the build puts into the program, merged into one document.
const std::string& openapi_document();

/// Only the operations that SPACE calls stable.
const std::string& stable_openapi_document();

}  // namespace airlock::http::native
