#include "http/e2b/envd.hpp"

#include <fmt/format.h>

#include "base/crypto.hpp"
#include "http/authentication.hpp"
#include "http/e2b/connect.hpp"
#include "http/e2b/sandbox_views.hpp"
#include "http/transport/syntax.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/sandboxes/guest_requests.hpp"

namespace airlock::http::e2b {
namespace {

// A client that has given up cannot be noticed while its call waits.
constexpr std::chrono::minutes unary_time_default{5};

void require_unexpired(const Request& request, Instant now) {
  if (!request.query.contains("signature_expiration")) return;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(now.time_since_epoch()).count();
  const auto expiry =
      parse_unsigned(request.parameter("signature_expiration").value_or("")).value_or(0);
  if (std::cmp_less(expiry, seconds)) {
    throw Failure(Errc::unauthorized, "signature is already expired");
  }
}

void require_json_codec(const Request& request, EnvdStyle style) {
  if (style == EnvdStyle::plain) return;
  const char* type = style == EnvdStyle::unary ? "application/json" : "application/connect+json";
  if (!names_media_type(request, "content-type", type)) {
    throw ConnectError("unimplemented", fmt::format("this call takes only {}", type));
  }
  if (request.header("content-encoding").value_or("identity") != "identity") {
    throw ConnectError("unimplemented", "compressed messages are not supported by Airlock");
  }
}

Task<Response> list_variables(const EnvdCall& call) {
  Environment variables = co_await call.core.guests().environment(call.sandbox);
  variables.merge(envd_variables(call.sandbox));
  co_return json_response(200, variables);
}

Task<Response> answer_on(const EnvdRoute& route, EnvdCall call) {
  call.core.tenants().count_request(call.caller.tenant);
  require_json_codec(call.request, route.style);
  if (!is_running(call.sandbox)) {
    call.sandbox =
        co_await call.core.sandboxes().use(call.caller.cause, call.sandbox.id, Activity::access);
  }
  if (route.style != EnvdStyle::unary) co_return co_await route.serve(call);
  co_return co_await call.core.runtime().clock.within(
      deadline_of(call.request).value_or(unary_time_default), route.serve(call),
      deadline_exceeded());
}

}  // namespace

std::optional<std::string> EnvdCall::user() const {
  constexpr std::string_view scheme = "Basic ";
  const std::string_view header = request.header("authorization").value_or("");
  if (!header.starts_with(scheme)) return std::nullopt;
  const std::optional<std::string> pair = from_base64(header.substr(scheme.size()));
  if (!pair) throw Failure(Errc::unauthorized, "Authorization: Basic must be followed by base64");
  std::string name = pair->substr(0, pair->find(':'));
  return name.empty() ? std::nullopt : std::optional(std::move(name));
}

bool is_signed_url(const Request& request) {
  return request.path == std::vector<std::string>{"files"} && request.query.contains("signature");
}

bool has_signature_of(const Request& request, const std::string& access_token) {
  std::string text = fmt::format("{}:{}:{}:{}", request.parameter("path").value_or(""),
                                 request.method == "POST" ? "write" : "read",
                                 request.parameter("username").value_or(""), access_token);
  if (request.query.contains("signature_expiration")) {
    text += ':' + request.parameter("signature_expiration").value_or("");
  }
  std::string signature = "v1_" + to_base64(sha256(text));
  std::erase(signature, '=');
  return equal_in_constant_time(request.parameter("signature").value_or(""), signature);
}

const ApiToken& require_access_token(const Credentials& credentials, const Request& request,
                                     std::string_view sandbox) {
  const ApiToken* source =
      credentials.source_of(Handle::access, sandbox, request.header("x-access-token").value_or(""));
  if (source != nullptr) return *source;
  throw Failure(Errc::unauthorized,
                "send the sandbox's envdAccessToken as X-Access-Token; it ends with the API key "
                "that fetched it, and connecting again gives another");
}

Envd::Envd(const Core& core, const Credentials& credentials)
    : core_(core),
      credentials_(credentials),
      routes_{{"GET", "/envs", EnvdStyle::plain, list_variables}} {
  for (const auto group : {process_routes, filesystem_routes}) {
    std::ranges::move(group(), std::back_inserter(routes_));
  }
}

const EnvdRoute& Envd::route_of(const Request& request) const {
  const std::string path = fmt::format("/{}", fmt::join(request.path, "/"));
  const std::string method = request.method == "HEAD" ? "GET" : request.method;
  const auto found = std::ranges::find_if(routes_, [&](const EnvdRoute& route) {
    return route.path == path && route.method == method;
  });
  if (found == routes_.end()) throw unsupported(fmt::format("envd's {} {} is", method, path));
  return *found;
}

Task<const ApiToken*> Envd::authorize(const Request& request, const Sandbox& sandbox) const {
  if (request.header("x-access-token") || !is_signed_url(request)) {
    co_return &require_access_token(credentials_, request, sandbox.id);
  }
  const std::optional<Signer> signer = co_await signers_.find(request, &sandbox);
  if (!signer) throw Failure(Errc::unauthorized, "invalid signature");
  require_unexpired(request, core_.runtime().clock.now());
  co_return signer->source;
}

Task<Response> Envd::serve(const Request& request, Sandbox sandbox, Served& served) const {
  return serve(request, std::move(sandbox), nullptr, served);
}

Task<Response> Envd::serve(const Request& request, Sandbox sandbox, const ApiToken* signer,
                           Served& served) const {
  served.api = "envd";
  if (!is_visible(sandbox)) co_return sandbox_gone_response(sandbox.id);
  // /health wakes nothing: the SDKs call it whenever a stream is cut, and would otherwise undo the
  // pause that cut it.
  if (request.path == std::vector<std::string>{"health"}) {
    served.route = "GET /health";
    co_return is_running(sandbox) ? Response{204} : sandbox_gone_response(sandbox.id);
  }
  const EnvdRoute& route = route_of(request);
  served.route = route.method + ' ' + route.path;
  served.sandbox = sandbox.id;
  const ApiToken* source = signer != nullptr ? signer : co_await authorize(request, sandbox);
  served.cause.principal = bind_to_token(core_, request, *source);
  served.tenant = sandbox.tenant;
  const Caller caller{
      .tenant = sandbox.tenant, .cause = served.cause, .on_begun = request.on_begun};

  Response refusal;
  try {
    co_return co_await answer_on(route, {core_, request, sandbox, caller});
  } catch (const std::exception& exception) {
    refusal = route.style == EnvdStyle::plain
                  ? error_response(exception)
                  : connect_error_response(error_of(exception), route.style);
  }
  // Whatever went wrong, the SDKs must not take a sandbox that has gone for a file that has.
  co_return is_running(co_await core_.guests().find(sandbox.id))
      ? refusal
      : sandbox_gone_response(sandbox.id);
}

Task<Response> Envd::serve_signed(const Request& request, Served& served) const {
  const std::optional<Signer> signer = co_await signers_.find(request);
  if (!signer)
    throw Failure(Errc::unauthorized, "invalid signature, or its sandbox has been killed");
  require_unexpired(request, core_.runtime().clock.now());
  co_return co_await serve(request, co_await core_.guests().find(signer->sandbox), signer->source,
                           served);
}

}  // namespace airlock::http::e2b
