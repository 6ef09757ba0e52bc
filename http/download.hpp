#pragma once

#include "http/transport/message.hpp"
#include "service/files/file_requests.hpp"

/// How both APIs send a guest's files.
namespace airlock::http {

std::optional<ByteRange> requested_range(const Request& request);

/// Bytes that a browser will only ever save.
Response download_response(Download download, const char* media_type, std::string_view name);

/// The same for one file, or for the range of it that was asked for. `refuse` words an error.
Response file_response(Download file, bool ranged, std::string_view name,
                       const std::function<Response(int, const std::string&)>& refuse);

}  // namespace airlock::http
