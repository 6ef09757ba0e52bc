#pragma once

#include <string>

namespace airlock::cli {

/// The page docs/reference/routes.md, made from the route table and the OpenAPI document.
std::string markdown_of_routes();

}  // namespace airlock::cli
