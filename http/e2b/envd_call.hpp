#pragma once

#include "http/e2b/errors.hpp"
#include "http/field.hpp"
#include "service/core.hpp"

namespace airlock::http::e2b {

inline constexpr int envd_port = 49983;
/// The envd version that Airlock reports: the lowest that turns on every feature of the SDKs.
inline constexpr const char* envd_version = "0.6.4";

/// One request to what E2B's SDKs take for the agent in a sandbox. Its token or signature has been
/// checked, and the sandbox was running a moment ago. The body is streamed. Refusals are thrown.
struct EnvdCall {
  const Core& core;
  const Request& request;
  Sandbox sandbox;
  Caller caller;

  /// The guest's user that `Authorization: Basic` names. Empty: the template's.
  [[nodiscard]] std::optional<std::string> user() const;
};

/// The kind of an envd route, which decides the format of its errors.
enum class EnvdStyle { plain, unary, streaming };

struct EnvdRoute {
  std::string method;
  std::string path;  ///< Such as `/process.Process/Start`.
  EnvdStyle style{};
  std::function<Task<Response>(const EnvdCall&)> serve;
};

std::vector<EnvdRoute> process_routes();
std::vector<EnvdRoute> filesystem_routes();

}  // namespace airlock::http::e2b
