#pragma once

#include "http/field.hpp"
#include "service/templates/template_requests.hpp"

namespace airlock::http::native {

inline constexpr std::size_t description_bytes_max = 4096;

/// Reads a build request, which has either SPACE's recipe or a Dockerfile.
BuildRequest read_build_request(const Field& body);

}  // namespace airlock::http::native
