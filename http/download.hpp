#pragma once

#include "http/transport/message.hpp"
#include "service/files/file_requests.hpp"

/// The range that the request's Range header asks for, if it is a single valid one.
namespace airlock::http {

std::optional<ByteRange> requested_range(const Request& request);

/// A response with headers that make a browser save the bytes, and never display them.
Response download_response(Download download, const char* media_type, std::string_view name);

/// A download_response() for a file, or for its requested range. `refuse` formats an error.
Response file_response(Download file, bool ranged, std::string_view name,
                       const std::function<Response(int, const std::string&)>& refuse);

}  // namespace airlock::http
