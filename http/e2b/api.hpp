#pragma once

#include "http/e2b/call.hpp"
#include "http/e2b/envd.hpp"
#include "http/ports/port_address.hpp"

namespace airlock::http::e2b {

/// The SDKs keep a connection for five minutes, and do not repeat a request that dies on a stale
/// one.
inline constexpr std::chrono::seconds pooled_connection_time{640};

/// E2B's API: its control plane, envd, and traffic to ports. Any other request goes to `other`.
class Api final : public Handler {
 public:
  Api(const Core& core, Credentials credentials, std::string domain, Handler& other);

  [[nodiscard]] BodyPlan plan_body(const Request& head) const override;
  [[nodiscard]] std::string tenant_of(const Request& head) const override {
    return caller_of(head).value_or(Caller{}).tenant;
  }
  Task<Response> handle(Request request) override;
  Response refuse(const Request& request, int status, std::string message) override;

 private:
  enum class Surface { none, control_plane, signed_url, by_headers, by_host_name };

  [[nodiscard]] Surface surface_of(const Request& request) const;
  [[nodiscard]] std::pair<const Route*, PathParameters> route_of(const Request& request) const;
  [[nodiscard]] std::optional<Caller> caller_of(const Request& request) const;
  Task<Response> control(const Request& request, Served& served) const;
  /// Empty if the port is the native API's to serve.
  Task<std::optional<Response>> reach_sandbox(const Request& request, Surface surface,
                                              Served& served) const;

  const Core& core_;
  Credentials credentials_;
  std::string domain_;
  Handler& other_;
  Envd envd_;
  std::vector<Route> routes_;
};

}  // namespace airlock::http::e2b
