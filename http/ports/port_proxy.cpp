#include "http/ports/port_proxy.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "base/crypto.hpp"
#include "http/authentication.hpp"
#include "http/e2b/envd.hpp"
#include "http/e2b/errors.hpp"
#include "http/native/call.hpp"
#include "http/ports/port_headers.hpp"
#include "http/ports/port_pass.hpp"
#include "http/transport/common_headers.hpp"
#include "http/transport/syntax.hpp"
#include "http/transport/wire.hpp"
#include "service/sandboxes/guest_requests.hpp"
#include "service/sandboxes/port_requests.hpp"
#include "service/sandboxes/step_requests.hpp"

namespace airlock::http {
namespace {

constexpr const char* environment_header = "x-airlock-environment";

/// One request to a guest's port, from the check of its token to the end of its answer.
class PortProxy {
 public:
  PortProxy(const Core& core, const Credentials& credentials, PortRequest asked, Sandbox sandbox)
      : core_(core),
        credentials_(credentials),
        request_(std::move(asked.request)),
        address_(std::move(asked.address)),
        is_e2bs_(asked.dialect == Dialect::e2b),
        sandbox_(std::move(sandbox)),
        cause_{"public", std::move(asked.request_id)} {}

  /// Returns the answer if the request is not for the guest.
  Task<std::optional<Response>> admit() {
    if (std::optional<Response> own = is_e2bs_ ? admit_by_handle() : co_await admit_by_token())
      co_return own;
    if (!address_.target.starts_with('/') || request_.method == "CONNECT") {
      throw Failure(Errc::invalid_request, "the request's target is not a valid path");
    }
    if (credentials_.appear_in(address_.target)) {
      throw Failure(Errc::invalid_request, "a token may not be in the URL, which the guest sees");
    }
    if (address_.is_by_path() && request_.header("service-worker")) {
      throw Failure(Errc::forbidden, "a service worker needs the port's own host name");
    }
    request_.charge_to(port_.tenant);
    co_return std::nullopt;
  }

  Task<bool> serve(Wire& client) {
    Forwarding forwarding = forwarding_to(credentials_, request_, address_, port_.exposure.port);
    if (speaks_cdp_) rewrite_debugger_urls(forwarding, request_, address_, port_.exposure.port);
    if (is_e2bs_) revise_for_e2b(forwarding);
    if (runs_code() && sandbox_.spec.steps.follows_work)
      forwarding.before_end = [this] { return end_step(); };
    Exchange exchange(request_, client, forwarding);
    const std::optional<Error> error = co_await error_from(either(run(exchange), guard()));
    if (!error) co_return exchange.leaves_client_reusable();
    if (!exchange.has_begun_answer()) {
      co_await client.send_last(
          with_common_headers(co_await refusal_for(*error), cause_.request_id));
    }
    co_return false;
  }

 private:
  [[nodiscard]] bool is_preflight() const {
    return request_.method == "OPTIONS" && request_.header("access-control-request-method");
  }

  /// Whether the request runs code in E2B's interpreter, for which a traffic token is not enough.
  [[nodiscard]] bool runs_code() const {
    return is_e2bs_ && port_.exposure.port == interpreter_port &&
           (request_.path.empty() || std::ranges::count(request_.path, "execute") > 0);
  }

  /// Authorization comes last, since it may be meant for the guest.
  [[nodiscard]] std::string token() const {
    if (const auto given = request_.header(token_header)) return std::string(*given);
    const std::string offered = token_among_protocols(credentials_, request_);
    return offered.empty() ? bearer_token(request_) : offered;
  }

  void bind_to(const ApiToken& source) {
    cause_.principal = bind_to_token(core_, request_, source);
  }

  std::optional<Response> admit_by_handle() {
    const int number = read_port(address_.port);
    if (!is_visible(sandbox_)) return e2b::sandbox_gone_response(address_.sandbox);
    const std::optional<OpenPort> port = port_unless_closed(sandbox_, number);
    if (!port) return e2b::port_not_open_response(sandbox_.id, number);
    port_ = *port;
    if (!port_.is_public) {
      const ApiToken* source = credentials_.source_of(
          Handle::traffic, sandbox_.id, request_.header(traffic_token_header).value_or(""));
      if (source == nullptr) {
        throw Failure(Errc::forbidden,
                      "this port is private; send the sandbox's token as e2b-traffic-access-token");
      }
      bind_to(*source);
    }
    if (runs_code()) bind_to(e2b::require_access_token(credentials_, request_, sandbox_.id));
    return std::nullopt;
  }

  Task<std::optional<Response>> admit_by_token() {
    if (address_.is_by_path() && is_preflight()) co_return preflight_response();
    if (address_.sandbox.empty() && address_.port.empty()) {
      co_await admit_by_session();
      co_return std::nullopt;
    }
    if (!is_id(address_.sandbox, id_prefix::sandbox)) {
      throw Failure(Errc::invalid_request, "sandbox_id must be sbx_ and a UUID");
    }
    port_ = co_await core_.ports().find(address_.sandbox, read_port(address_.port));
    if (!address_.is_by_path() && address_.target.starts_with(entrance_target)) {
      co_return redeem_ticket(credentials_, request_, port_);
    }
    if (port_.is_public) co_return std::nullopt;
    if (is_preflight()) co_return preflight_response();
    bind_to(source_of_private_request());
    co_return std::nullopt;
  }

  Task<void> admit_by_session() {
    native::require_session_url(request_, address_.session);
    bind_to(credentials_.require_attachment(token(), address_.session));
    const Session session = co_await core_.sessions().attach(address_.session);
    if (!session.target || session.target->port == 0) {
      throw Failure(Errc::invalid_request, "only port and protocol sessions have a proxy");
    }
    port_ = co_await core_.ports().find(session.sandbox, session.target->port);
    speaks_cdp_ = session.kind == SessionKind::protocol;
  }

  [[nodiscard]] const ApiToken& source_of_private_request() const {
    if (const std::optional<Caller> caller = credentials_.caller_with(token())) {
      if (caller->tenant != port_.tenant && !caller->is_operator()) {
        throw Failure(port_not_open(port_.sandbox, port_.exposure.port));
      }
      require_role(*caller, Role::member);
      return credentials_.token_of(*caller);
    }
    const ApiToken* source =
        address_.is_by_path() ? nullptr : source_of_pass(credentials_, request_, port_);
    if (source != nullptr) return *source;
    throw Failure(Errc::unauthorized,
                  "this port is private; send the API token, or open a link from POST "
                  "/v1/sandboxes/{sandbox_id}/ports/{port}/link");
  }

  void revise_for_e2b(Forwarding& forwarding) const {
    forwarding.revise_request = [this,
                                 revise = std::move(forwarding.revise_request)](Headers& headers) {
      revise(headers);
      std::erase_if(headers, [&](const auto& header) {
        return header.first == traffic_token_header || header.first == environment_header ||
               credentials_.source_of(Handle::access, sandbox_.id, header.second) != nullptr;
      });
      if (runs_code()) headers.emplace_back(environment_header, to_base64(to_text(environment_)));
      if (!sandbox_.spec.ingress || sandbox_.spec.ingress->host_mask.empty()) return;
      std::ranges::find(headers, "host", &Headers::value_type::first)->second =
          boost::replace_all_copy(sandbox_.spec.ingress->host_mask, "${PORT}",
                                  std::to_string(port_.exposure.port));
    };
    if (!request_.header(sandbox_header)) return;
    forwarding.revise_response = [revise = std::move(forwarding.revise_response)](
                                     int status, Headers& headers) {
      revise(status, headers);
      confine_to_api_origin(headers);
      // The URL does not say whose answer it is.
      headers.emplace_back("cache-control", "no-store");
    };
  }

  Task<void> run(Exchange& exchange) {
    if (runs_code()) {
      environment_ = co_await core_.guests().environment(sandbox_);
      environment_.merge(envd_variables(sandbox_));
    }
    const std::unique_ptr<PortConnection> guest = co_await core_.ports().connect(cause_, port_);
    is_connected_ = true;
    if (runs_code()) co_await core_.guests().add_trust(sandbox_.id, environment_);
    try {
      co_await exchange.run(*guest, guest->thread());
    } catch (const Failure& failure) {
      if (failure.code() == Errc::invalid_request) throw;
      throw Failure(Errc::operation_failed, failure.what());
    }
  }

  // The cell has run, so its answer is wanted even if this cannot be recorded.
  Task<void> end_step() const {
    co_await error_from(core_.steps().end_code_cell(cause_, sandbox_.id));
  }

  /// Throws once the right to the port has ended.
  Task<void> guard() const {
    Task<void> withdrawal = core_.ports().withdrawal(port_);
    co_await (address_.session.empty()
                  ? std::move(withdrawal)
                  : either(std::move(withdrawal), core_.sessions().revocation(address_.session)));
    if (is_e2bs_) throw Failure(Errc::operation_failed, "the port was closed");
    throw Failure(Errc::not_found, "the port was closed, or its session was revoked");
  }

  Task<Response> refusal_for(Error error) const {
    const bool is_guests_fault = error.code == Errc::operation_failed;
    if (!is_e2bs_) {
      co_return is_guests_fault ? native::upstream_error_response(error)
                                : refusal_in(Dialect::data, Failure(error), cause_.request_id);
    }
    if (!is_running(co_await core_.guests().find(sandbox_.id)))
      co_return e2b::sandbox_gone_response(address_.sandbox);
    if (!is_guests_fault) co_return e2b::error_response(Failure(std::move(error)));
    co_return is_connected_ ? e2b::error_response(502, error.message)
                            : e2b::port_not_open_response(sandbox_.id, port_.exposure.port);
  }

  const Core& core_;
  const Credentials& credentials_;
  Request request_;
  PortAddress address_;
  bool is_e2bs_;
  Sandbox sandbox_;
  Cause cause_;
  OpenPort port_;
  Environment environment_;
  bool speaks_cdp_ = false;
  bool is_connected_ = false;
};

}  // namespace

Task<Response> proxy_to_port(const Core& core, const Credentials& credentials, PortRequest asked,
                             Sandbox sandbox) {
  const auto proxy =
      std::make_shared<PortProxy>(core, credentials, std::move(asked), std::move(sandbox));
  if (std::optional<Response> own = co_await proxy->admit()) co_return std::move(*own);
  co_return Response{.status = 0,
                     .take_over = [proxy](Wire& client) { return proxy->serve(client); }};
}

}  // namespace airlock::http
