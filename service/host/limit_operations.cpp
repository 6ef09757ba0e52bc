#include "service/host/limit_operations.hpp"

#include <spdlog/spdlog.h>

#include "images/catalog/template_catalog.hpp"

namespace airlock {
namespace {

constexpr Duration watch_interval_max = std::chrono::seconds(5);
constexpr int look_rest_factor = 10;
constexpr std::int64_t fastest_filling_mib_per_ms = 4;
constexpr Duration failed_imposition_rest = std::chrono::seconds(5);

}  // namespace

Task<void> impose(const Services& services, Sandbox sandbox, std::vector<OperationKind> kinds,
                  Reason reason) {
  if (sandbox.tenant == builder_tenant) kinds = {OperationKind::kill_sandbox};
  // Nodes of 0.1.0 cannot read `resource_limit`, so use `idle_policy` until the cluster has
  // upgraded.
  const Requester by =
      services.log.keeps_text_apart() ? Requester::resource_limit : Requester::idle_policy;
  for (const OperationKind kind : kinds) {
    spdlog::info("{} for {}: {}", name_of(kind), sandbox.id, reason.message);
    const RequestOperation request{
        {.operation = services.new_id_within(sandbox.id, id_prefix::operation),
         .kind = kind,
         .by = by,
         .reason = reason}};
    const std::optional<Error> error =
        co_await error_from(discard(services.entities.submit(sandbox.id, request, {})));
    if (!error) continue;
    spdlog::warn("{} is left as it is: {}", sandbox.id, error->message);
    co_return co_await services.runtime.clock.sleep(retry_delay);
  }
}

bool rests_after_failure(const Sandbox& sandbox, Instant now) {
  return sandbox.policy_failed_at && abs(now - *sandbox.policy_failed_at) < failed_imposition_rest;
}

Duration time_to_next_look(std::int64_t room_mib, Duration worked) {
  const Duration safe(room_mib / fastest_filling_mib_per_ms);
  // Capped, so that a check that was slow only because the host was busy does not delay the next.
  const Duration rest = std::min<Duration>(look_rest_factor * worked, 5 * watch_interval_min);
  return std::clamp(std::max(safe, rest), watch_interval_min, watch_interval_max);
}

}  // namespace airlock
