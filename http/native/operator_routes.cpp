#include "http/native/call.hpp"

namespace airlock::http::native {

std::vector<Route> operator_routes() { return {}; }

}  // namespace airlock::http::native
