#include "http/native/port_proxy.hpp"

#include "http/authentication.hpp"
#include "http/ports/port_headers.hpp"
#include "http/ports/port_pass.hpp"
#include "http/transport/common_headers.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http::native {
namespace {

/// One request to a guest's port, from the check of its token to the end of its answer.
class PortVisit {
 public:
  PortVisit(const Core& core, const Credentials& credentials, Request request, PortAddress address,
            std::string request_id)
      : core_(core),
        credentials_(credentials),
        request_(std::move(request)),
        address_(std::move(address)),
        cause_{.request_id = std::move(request_id)} {}

  /// Returns the answer if the request is not for the guest.
  Task<std::optional<Response>> admit() {
    if (address_.is_by_path() && is_preflight()) co_return preflight_response();
    if (address_.sandbox.empty() && address_.port.empty()) {
      co_await admit_by_session();
    } else {
      if (!is_id(address_.sandbox, id_prefix::sandbox)) {
        throw Failure(Errc::invalid_request, "sandbox_id must be sbx_ and a UUID");
      }
      port_ = co_await core_.ports().find(address_.sandbox, read_port(address_.port));
      if (!address_.is_by_path() && address_.target.starts_with(entrance_target)) {
        co_return redeem_ticket(credentials_, request_, port_);
      }
      if (!port_.exposure.is_public && is_preflight()) co_return preflight_response();
      cause_.principal = identify_visitor();
    }
    require_harmless();
    request_.charge_to(port_.tenant);
    co_return std::nullopt;
  }

  Task<bool> serve(Wire& client) {
    Forwarding forwarding = forwarding_to(credentials_, request_, address_, port_.exposure.port);
    if (speaks_cdp_) rewrite_debugger_urls(forwarding, request_, address_, port_.exposure.port);
    Exchange exchange(request_, client, forwarding);
    const std::optional<Error> error = co_await error_from(either(run(exchange), guard()));
    if (!error) co_return exchange.leaves_client_reusable();
    if (!exchange.has_begun_answer()) {
      co_await client.send_last(with_common_headers(refusal_for(*error), cause_.request_id));
    }
    co_return false;
  }

 private:
  [[nodiscard]] bool is_preflight() const {
    return request_.method == "OPTIONS" && request_.header("access-control-request-method");
  }

  /// Authorization comes last, since it may be meant for the guest.
  [[nodiscard]] std::string token() const {
    if (const auto given = request_.header(token_header)) return std::string(*given);
    const std::string offered = token_among_protocols(credentials_, request_);
    return offered.empty() ? bearer_token(request_) : offered;
  }

  Task<void> admit_by_session() {
    require_session_url(request_, address_.session);
    cause_.principal =
        bind_to_token(core_, request_, credentials_.require_attachment(token(), address_.session));
    const Session session = co_await core_.sessions().attach(address_.session);
    if (!session.target || session.target->port == 0) {
      throw Failure(Errc::invalid_request, "only port and protocol sessions have a proxy");
    }
    port_ = co_await core_.ports().find(session.sandbox, session.target->port);
    speaks_cdp_ = session.kind == SessionKind::protocol;
  }

  [[nodiscard]] std::string identify_visitor() const {
    if (port_.exposure.is_public) return "public";
    if (const std::optional<Caller> caller = credentials_.caller_with(token())) {
      if (caller->tenant != port_.tenant && !caller->is_operator()) {
        throw Failure(port_not_open(port_.sandbox, port_.exposure.port));
      }
      require_role(*caller, Role::member);
      return bind_to_token(core_, request_, credentials_.token_of(*caller));
    }
    const ApiToken* source =
        address_.is_by_path() ? nullptr : source_of_pass(credentials_, request_, port_);
    if (source != nullptr) return bind_to_token(core_, request_, *source);
    throw Failure(Errc::unauthorized,
                  "this port is private; send the API token, or open a link from POST "
                  "/v1/sandboxes/{sandbox_id}/ports/{port}/link");
  }

  void require_harmless() const {
    if (!address_.target.starts_with('/') || request_.method == "CONNECT") {
      throw Failure(Errc::invalid_request, "the request's target is not a valid path");
    }
    if (credentials_.appear_in(address_.target)) {
      throw Failure(Errc::invalid_request, "a token may not be in the URL, which the guest sees");
    }
    if (address_.is_by_path() && request_.header("service-worker")) {
      throw Failure(Errc::forbidden, "a service worker needs the port's own host name");
    }
  }

  Task<void> run(Exchange& exchange) {
    const std::unique_ptr<ByteStream> guest = co_await core_.ports().connect(cause_, port_);
    try {
      co_await exchange.run(*guest);
    } catch (const Failure& failure) {
      if (failure.code() == Errc::invalid_request) throw;
      throw Failure(Errc::operation_failed, failure.what());
    }
  }

  /// Throws once the right to the port has ended.
  Task<void> guard() {
    if (address_.session.empty()) {
      co_await core_.ports().withdrawal(port_);
    } else {
      co_await either(core_.ports().withdrawal(port_),
                      core_.sessions().revocation(address_.session));
    }
    throw Failure(Errc::not_found, "the port was closed, or its session was revoked");
  }

  [[nodiscard]] Response refusal_for(const Error& error) const {
    return error.code == Errc::operation_failed
               ? upstream_error_response(error)
               : error_response(error, Plane::data, cause_.request_id);
  }

  const Core& core_;
  const Credentials& credentials_;
  Request request_;
  PortAddress address_;
  Cause cause_;
  OpenPort port_;
  bool speaks_cdp_ = false;
};

}  // namespace

Task<Response> proxy_to_port(const Core& core, const Credentials& credentials, Request request,
                             PortAddress address, std::string request_id) {
  const auto visit = std::make_shared<PortVisit>(core, credentials, std::move(request),
                                                 std::move(address), std::move(request_id));
  if (std::optional<Response> own = co_await visit->admit()) co_return std::move(*own);
  co_return Response{.take_over = [visit](Wire& client) { return visit->serve(client); }};
}

}  // namespace airlock::http::native
