#include "http/field.hpp"
#include "http/json_response.hpp"
#include "http/native/call.hpp"
#include "service/backup/backup_requests.hpp"

namespace airlock::http::native {
namespace {

Task<Response> stage_backup(const Call& call) {
  const Json body = call.json_body();
  const std::string area = Field(body)["staging_area"].text(64);
  const StagedBackup staged = co_await call.core.backups().stage(area);
  co_return json_response(200, staged);
}

}  // namespace

std::vector<Route> backup_routes() {
  return {{"POST", "/admin/api/v1/backups", stage_backup, Access::operator_only}};
}

}  // namespace airlock::http::native
