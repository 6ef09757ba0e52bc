#include "http/e2b/sandbox_settings.hpp"

#include "http/transport/syntax.hpp"
#include "http/transport/target.hpp"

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
  // Version 2.14 of the SDKs says it with a policy.
  const Field policy = body["autoResume"]["policy"];
  if (!read_flag(body["autoResume"]["enabled"], policy && policy.choice({"any", "off"}) == "any"))
    return;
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

std::map<std::string, std::string> read_metadata_filter(const std::string& text) {
  std::map<std::string, std::string> pairs;
  for (const std::string& pair : split_list(text, '&')) {
    const std::size_t equals = pair.find('=');
    if (equals == std::string::npos) {
      throw Failure(Errc::invalid_request, "metadata must be pairs of key=value, joined by &");
    }
    const auto decode_twice = [](const std::string& part) {
      return percent_decode(percent_decode(part));
    };
    pairs.emplace(decode_twice(pair.substr(0, equals)), decode_twice(pair.substr(equals + 1)));
  }
  return pairs;
}

}  // namespace airlock::http::e2b
