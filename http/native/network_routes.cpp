#include "http/native/call.hpp"

namespace airlock::http::native {

std::vector<Route> network_routes() { return {}; }

}  // namespace airlock::http::native
