#pragma once

#include "http/download.hpp"
#include "http/field.hpp"
#include "http/guest_time.hpp"
#include "http/native/call.hpp"
#include "service/files/file_requests.hpp"

namespace airlock::http::native {

std::string read_file_path(const Field& field);
bool read_flag(const Field& field, bool otherwise = false);
/// The sandbox in the route, and the `user` in `body`.
FileScope read_file_scope(const Call& call, const Field& body);
/// The same, and the `step` in `body`.
FileScope read_scope_for_reading(const Call& call, const Field& body);

std::vector<Route> file_verb_routes();
std::vector<Route> file_transfer_routes();
std::vector<Route> file_change_routes();
std::vector<Route> diff_routes();

}  // namespace airlock::http::native
