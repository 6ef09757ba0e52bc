#include "http/field.hpp"
#include "http/native/representations.hpp"
#include "http/ports/port_address.hpp"
#include "http/ports/port_pass.hpp"

namespace airlock::http::native {
namespace {

std::string origin_of(const Call& call, int port) {
  return port_origin(call.request, call.site.domain, call.sandbox_id(), port);
}

// Each connection is made on demand inside the guest, so there is nothing to apply or to observe.
Json describe_exposure(const Call& call, const Exposure& exposure) {
  return {{"port", exposure.port},
          {"protocol", "tcp"},
          {"visibility", exposure.is_public ? "public" : "private"},
          {"desired_state", exposure.open ? "open" : "closed"},
          {"apply_state", "applied"},
          {"last_error", nullptr},
          {"last_bridge_status", nullptr},
          {"last_applied_bridge_generation", nullptr},
          {"last_observed_at", nullptr},
          {"url", origin_of(call, exposure.port) + '/'},
          {"proxy_path", port_path(call.sandbox_id(), exposure.port)},
          {"created_at", exposure.created_at},
          {"updated_at", exposure.updated_at}};
}

Task<Response> list_ports(const Call& call) {
  const Sandbox sandbox = co_await call.core.sandboxes().get(call.caller, call.sandbox_id());
  Json exposures = Json::array();
  for (const Exposure& one : sandbox.ports) exposures.push_back(describe_exposure(call, one));
  co_return json_response(200, {{"exposures", std::move(exposures)}});
}

template <bool Open>
Task<Response> change_port(const Call& call) {
  PortChanged wanted{.port = read_port(call.parameters.at("port")), .open = Open};
  const Json json = call.optional_json_body();
  const Field body(json);
  if (body["protocol"]) std::ignore = body["protocol"].choice({"tcp"});
  if (Open) {
    wanted.is_public =
        body["visibility"] && body["visibility"].choice({"private", "public"}) == "public";
  }
  const Exposure exposure = co_await call.core.ports().change(call.caller, call.idempotency(wanted),
                                                              call.sandbox_id(), wanted);
  co_return json_response(200, {{"exposure", describe_exposure(call, exposure)}});
}

Task<Response> create_link(const Call& call) {
  const int number = read_port(call.parameters.at("port"));
  co_await call.core.sandboxes().get(call.caller, call.sandbox_id());
  const OpenPort port = co_await call.core.ports().find(call.sandbox_id(), number);
  // Otherwise browsers do not say which site's page made a request, which the cookie check needs.
  if (!came_by_https(call.request) && !('.' + call.site.domain).ends_with(".localhost")) {
    throw Failure(Errc::failed_precondition, "a link needs HTTPS, unless --domain is localhost");
  }
  const AttachmentToken ticket = issue_ticket(call.credentials, port, call.caller);
  co_return json_response(200,
                          {{"url", origin_of(call, number).append(entrance_target) + ticket.text},
                           {"expires_at", ticket.expires_at}});
}

Task<Response> create_session(const Call& call, SessionKind kind) {
  const std::string sandbox = call.sandbox_id();
  const Json json = call.json_body();
  const Field body(json);
  const SessionTarget target{.port = static_cast<int>(body["port"].integer(1, UINT16_MAX)),
                             .protocol = kind == SessionKind::port
                                             ? body["protocol"].choice({"http", "tcp"})
                                             : body["protocol"].choice({"cdp"})};
  const Session session = co_await call.core.sessions().create(
      call.caller, call.idempotency(target), sandbox, kind, target);
  co_return json_response(201, describe_session(call, session));
}

}  // namespace

std::vector<Route> port_routes() {
  const std::string port = "/sandboxes/{sandbox_id}/ports/{port}";
  return {{"GET", "/sandboxes/{sandbox_id}/ports", list_ports, Access::reader},
          {"POST", port + "/open", change_port<true>},
          {"POST", port + "/close", change_port<false>},
          {"POST", port + "/link", create_link},
          {"POST", "/sandboxes/{sandbox_id}/port-sessions",
           [](const Call& call) { return create_session(call, SessionKind::port); }},
          {"POST", "/sandboxes/{sandbox_id}/protocol-sessions",
           [](const Call& call) { return create_session(call, SessionKind::protocol); }}};
}

}  // namespace airlock::http::native
