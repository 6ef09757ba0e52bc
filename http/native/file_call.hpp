#pragma once

#include "actors/file_requests.hpp"
#include "http/field.hpp"
#include "http/native/call.hpp"

/// What the routes for files share.
namespace airlock::http::native {

std::string read_file_path(const Field& field);
bool read_flag(const Field& field, bool otherwise = false);
/// The sandbox in the route, and the `user` in `body`.
FileScope read_file_scope(const Call& call, const Field& body);

/// A time by a guest's clock, which may be anything.
std::string describe_guest_time(std::int64_t unix_ms);

/// Bytes that a browser will only ever save.
Response download_response(Download download, const char* media_type, std::string_view name);

std::vector<Route> file_verb_routes();
std::vector<Route> file_transfer_routes();
std::vector<Route> file_change_routes();

}  // namespace airlock::http::native
