#pragma once

#include "http/field.hpp"
#include "service/templates/template_requests.hpp"

namespace airlock::http::native {

inline constexpr std::size_t description_bytes_max = 4096;

/// From SPACE's recipe, or from a Dockerfile.
BuildRequest read_build_request(const Field& body);

}  // namespace airlock::http::native
