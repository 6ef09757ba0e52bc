#include "cluster/node.hpp"
#include "http/authentication.hpp"
#include "http/metrics.hpp"
#include "http/native/call.hpp"
#include "http/native/openapi.hpp"

namespace airlock::http::native {
namespace {

Response text_response(int status, std::string text) {
  return {status, {{"Content-Type", "text/plain; charset=utf-8"}}, std::move(text)};
}

Task<Response> get_health(const Call& /*call*/) { co_return text_response(200, "ok"); }

std::optional<std::string> obstacle_to_creates(const Call& call) {
  return call.site.node != nullptr ? call.site.node->obstacle() : call.core.obstacle();
}

Task<Response> get_readiness(const Call& call) {
  const std::optional<std::string> obstacle =
      call.site.node != nullptr ? call.site.node->obstacle_to_traffic() : call.core.obstacle();
  co_return text_response(obstacle ? 503 : 200, obstacle.value_or("ok"));
}

Task<Response> get_metrics(const Call& call) {
  // An auditor's token is enough, so that a scraper holds no power.
  if (call.caller.tenant != default_tenant) require_operator(call.caller);
  co_return Response{200,
                     {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}},
                     co_await call.site.metrics.report(call.core, !obstacle_to_creates(call))};
}

Task<Response> get_openapi(const Call& /*call*/) {
  co_return Response{200, {{"Content-Type", "application/json"}}, openapi_document()};
}

Task<Response> get_stable_openapi(const Call& /*call*/) {
  co_return Response{200, {{"Content-Type", "application/json"}}, stable_openapi_document()};
}

}  // namespace

std::vector<Route> service_routes() {
  return {{"GET", "/healthz", get_health, Access::anyone},
          {"GET", "/readyz", get_readiness, Access::anyone},
          {"GET", "/openapi.json", get_openapi, Access::anyone},
          {"GET", "/openapi-m1.json", get_stable_openapi, Access::anyone},
          {"GET", "/openapi-full.json", get_openapi, Access::reader},
          {"GET", "/metrics", get_metrics, Access::reader}};
}

}  // namespace airlock::http::native
