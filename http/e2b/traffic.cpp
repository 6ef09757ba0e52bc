#include "http/e2b/traffic.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "base/crypto.hpp"
#include "http/authentication.hpp"
#include "http/e2b/envd.hpp"
#include "http/e2b/sandbox_views.hpp"
#include "http/ports/port_headers.hpp"
#include "http/transport/common_headers.hpp"
#include "service/sandboxes/guest_requests.hpp"
#include "service/sandboxes/port_requests.hpp"

namespace airlock::http::e2b {
namespace {

constexpr int interpreter_port = 49999;
constexpr const char* environment_header = "x-airlock-environment";

Response port_not_open_response() {
  return error_response(502, "The sandbox is running but port is not open");
}

class PortRequest {
 public:
  PortRequest(const Core& core, const Credentials& credentials, Request request, Sandbox sandbox,
              int port, std::string request_id)
      : core_(core),
        credentials_(credentials),
        request_(std::move(request)),
        sandbox_(std::move(sandbox)),
        port_(port),
        address_{.sandbox = sandbox_.id, .port = std::to_string(port), .target = request_.target},
        cause_{identify_visitor(), std::move(request_id)} {}

  Task<bool> serve(Wire& client) {
    Forwarding forwarding = forwarding_to(credentials_, request_, address_, port_);
    forwarding.revise_request = [this,
                                 revise = std::move(forwarding.revise_request)](Headers& all) {
      revise(all);
      revise_for_guest(all);
    };
    if (request_.header(sandbox_header)) {
      forwarding.revise_response = [revise = std::move(forwarding.revise_response)](int status,
                                                                                    Headers& all) {
        revise(status, all);
        confine_to_api_origin(all);
        // The URL does not say whose answer it is.
        all.emplace_back("cache-control", "no-store");
      };
    }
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
  /// The interpreter runs whatever it is sent, so the right to a sandbox's ports is not enough.
  [[nodiscard]] bool runs_code() const {
    if (port_ != interpreter_port) return false;
    return request_.path.empty() || std::ranges::count(request_.path, "execute") > 0;
  }

  [[nodiscard]] std::string identify_visitor() const {
    if (!request_.target.starts_with('/') || request_.method == "CONNECT" ||
        credentials_.appear_in(request_.target)) {
      throw Failure(Errc::invalid_request, "the target must be a path, with no API token in it");
    }
    const Exposure* own = exposure_of(sandbox_, port_);
    const bool is_public = own != nullptr
                               ? own->is_public
                               : takes_public_traffic(sandbox_) && port_ != interpreter_port;
    std::string principal = "public";
    if (!is_public) {
      const ApiToken* source = credentials_.source_of(
          Handle::traffic, sandbox_.id, request_.header(traffic_token_header).value_or(""));
      if (source == nullptr) {
        throw Failure(Errc::forbidden,
                      "this port is private; send the sandbox's token as e2b-traffic-access-token");
      }
      principal = bind_to_token(core_, request_, *source);
    }
    if (!runs_code()) return principal;
    return bind_to_token(core_, request_,
                         require_access_token(credentials_, request_, sandbox_.id));
  }

  void revise_for_guest(Headers& headers) const {
    std::erase_if(headers, [&](const auto& header) {
      return header.first == traffic_token_header || header.first == environment_header ||
             credentials_.source_of(Handle::access, sandbox_.id, header.second) != nullptr;
    });
    if (runs_code()) headers.emplace_back(environment_header, to_base64(to_text(environment_)));
    if (!sandbox_.spec.ingress || sandbox_.spec.ingress->host_mask.empty()) return;
    std::ranges::find(headers, "host", &Headers::value_type::first)->second =
        boost::replace_all_copy(sandbox_.spec.ingress->host_mask, "${PORT}", address_.port);
  }

  [[nodiscard]] OpenPort open_port() const {
    const Exposure* own = exposure_of(sandbox_, port_);
    return {sandbox_.id, sandbox_.tenant, own != nullptr ? *own : Exposure{.port = port_}};
  }

  Task<void> guard() const {
    co_await core_.ports().withdrawal(open_port());
    throw Failure(Errc::operation_failed, "the port was closed");
  }

  Task<void> run(Exchange& exchange) {
    if (runs_code()) {
      environment_ = co_await core_.guests().environment(sandbox_);
      environment_.merge(envd_variables(sandbox_));
    }
    const std::unique_ptr<ByteStream> guest = co_await core_.ports().connect(cause_, open_port());
    connected_ = true;
    co_await exchange.run(*guest);
  }

  Task<Response> refusal_for(Error error) const {
    if (!is_running(co_await core_.guests().find(sandbox_.id))) co_return sandbox_gone_response();
    if (!connected_ && error.code == Errc::operation_failed) co_return port_not_open_response();
    if (connected_ && error.code != Errc::invalid_request) {
      co_return error_response(502, error.message);
    }
    co_return error_response(Failure(std::move(error)));
  }

  const Core& core_;
  const Credentials& credentials_;
  Request request_;
  Sandbox sandbox_;
  int port_;
  PortAddress address_;
  Cause cause_;
  Environment environment_;
  bool connected_ = false;
};

}  // namespace

bool takes_public_traffic(const Sandbox& sandbox) {
  return sandbox.spec.ingress && sandbox.spec.ingress->is_public;
}

Response pass_to_port(const Core& core, const Credentials& credentials, Request request,
                      Sandbox sandbox, int port, std::string request_id) {
  if (!is_visible(sandbox)) return sandbox_gone_response();
  const Exposure* own = exposure_of(sandbox, port);
  const bool stays_closed =
      sandbox.spec.ingress && std::ranges::count(sandbox.spec.ingress->closed, port) > 0;
  if (own != nullptr ? !own->open : stays_closed) return port_not_open_response();
  const auto traffic = std::make_shared<PortRequest>(
      core, credentials, std::move(request), std::move(sandbox), port, std::move(request_id));
  return {.take_over = [traffic](Wire& client) { return traffic->serve(client); }};
}

}  // namespace airlock::http::e2b
