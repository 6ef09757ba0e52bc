#include "http/json_response.hpp"
#include "http/native/call.hpp"
#include "service/host/pool_requests.hpp"

namespace airlock::http::native {
namespace {

template <bool OnlyChecks>
Task<Response> serve_stock_refresh(const Call& call) {
  Json parts = Json::array();
  for (const auto& [name, updates] : co_await call.core.pools().refresh_stock(OnlyChecks)) {
    parts.push_back({{"name", name}, {"updates", updates}});
  }
  co_return json_response(200, Json{{"parts", parts}});
}

}  // namespace

std::vector<Route> stock_routes() {
  return {{"POST", "/admin/api/v1/stock-templates:check", serve_stock_refresh<true>,
           Access::operator_only},
          {"POST", "/admin/api/v1/stock-templates:refresh", serve_stock_refresh<false>,
           Access::operator_only}};
}

}  // namespace airlock::http::native
