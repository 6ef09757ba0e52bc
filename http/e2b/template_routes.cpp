#include "http/e2b/call.hpp"

namespace airlock::http::e2b {

std::vector<Route> template_routes() { return {}; }

}  // namespace airlock::http::e2b
