#include "base/crypto.hpp"
#include "http/native/call.hpp"
#include "http/native/network_policy.hpp"
#include "service/sandboxes/network_requests.hpp"

namespace airlock::http::native {
namespace {

Task<Response> get_network_policy(const Call& call) {
  const NetworkPolicy policy = co_await call.core.network().policy(call.caller, call.sandbox_id());
  Response response = json_response(200, describe_network_policy(policy));
  response.headers.emplace_back("ETag", '"' + to_hex(sha256(response.body)).substr(0, 32) + '"');
  co_return response;
}

}  // namespace

std::vector<Route> network_routes() {
  return {{"GET", "/sandboxes/{sandbox_id}/network-policy", get_network_policy, Access::reader}};
}

}  // namespace airlock::http::native
