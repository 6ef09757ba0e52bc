#include "http/e2b/sandbox_settings.hpp"

namespace airlock::http::e2b {

Duration read_timeout(const Field& timeout) {
  return std::chrono::seconds(timeout ? timeout.integer(0, INT32_MAX) : 300);
}

std::optional<std::int64_t> read_retention_ms(const Field& seconds) {
  if (!seconds) return std::nullopt;
  return 1000 * seconds.integer(1, UINT32_MAX);
}

void read_lifecycle(const Field& body, SandboxSpec& spec) {
  spec.lifetime = {.timeout_ms = read_timeout(body["timeout"]).count(),
                   .retention_ms = read_retention_ms(body["pausedRetentionSeconds"])};
  if (read_flag(body["autoPause"], false)) {
    spec.lifetime.action =
        read_flag(body["autoPauseMemory"], true) ? IdleAction::suspend : IdleAction::stop;
  }
  spec.policy = {};
  if (!read_flag(body["autoResume"]["enabled"], false)) return;
  if (spec.lifetime.action == IdleAction::stop) {
    body["autoResume"].refuse("cannot wake a sandbox whose memory autoPauseMemory drops");
  }
  spec.policy.wake_on = {Activity::access};
}

RequestedSize read_machine_size(const Field& body) {
  const auto quantity = [](const Field& field) -> std::optional<int> {
    return field ? std::optional(static_cast<int>(field.integer(1, INT32_MAX))) : std::nullopt;
  };
  return {quantity(body["cpuCount"]), quantity(body["memoryMB"])};
}

}  // namespace airlock::http::e2b
