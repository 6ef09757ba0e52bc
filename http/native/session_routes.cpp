#include "http/native/call.hpp"

namespace airlock::http::native {

std::vector<Route> session_routes() { return {}; }
std::vector<Route> port_routes() { return {}; }
}  // namespace airlock::http::native
