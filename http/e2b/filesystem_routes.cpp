#include "http/e2b/envd_call.hpp"

namespace airlock::http::e2b {

std::vector<EnvdRoute> filesystem_routes() { return {}; }

}  // namespace airlock::http::e2b
