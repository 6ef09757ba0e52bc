#pragma once

#include "http/field.hpp"
#include "service/templates/template_requests.hpp"

namespace airlock::http::e2b {

/// Reads the request that starts a build. Its steps keep their numbers, and have the client's
/// hashes in place of blobs.
BuildPlan read_template_plan(const Field& body);

}  // namespace airlock::http::e2b
