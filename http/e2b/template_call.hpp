#pragma once

#include "http/e2b/call.hpp"
#include "service/templates/template_requests.hpp"

namespace airlock::http::e2b {

std::vector<Route> template_build_routes();

/// The UUID in a build's id.
std::string shown_build_id(const std::string& id);
const char* shown_build_status(const BuildRecord& build);

/// Reads a list of tags, and returns them as the core spells them.
std::vector<std::string> read_template_tags(const Field& list);
Json shown_tags(const std::vector<std::string>& tags);

}  // namespace airlock::http::e2b
