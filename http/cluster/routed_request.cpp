#include "http/cluster/routed_request.hpp"

#include <spdlog/spdlog.h>

#include "http/cluster/moving_stream.hpp"
#include "http/e2b/envd.hpp"
#include "http/ports/port_headers.hpp"
#include "http/transport/common_headers.hpp"
#include "http/transport/syntax.hpp"
#include "service/sandboxes/guest_requests.hpp"

namespace airlock::http {
namespace {

constexpr int owners_tried_max = 6;
constexpr Duration owner_retry_delay{50};

Task<Response> route_again(RouterDependencies& dependencies, Request request) {
  RoutedRequest routed(dependencies, std::move(request));
  co_return co_await routed.from_client();
}

/// The request without its body, or what refers to that.
Request head_of(const Request& request) {
  return {.method = request.method,
          .target = request.target,
          .path = request.path,
          .query = request.query,
          .headers = request.headers,
          .connection = request.connection,
          .client_address = request.client_address,
          .allow_stalls = [] {}};
}

}  // namespace

RoutedRequest::RoutedRequest(RouterDependencies& dependencies, Request request)
    : dependencies_(dependencies),
      request_(std::move(request)),
      match_(match_request(request_, dependencies.local.site().domain)),
      id_(match_.routing_id(request_)),
      request_id_(request_id_of(request_, dependencies.core.runtime().clock.now())) {
  // A guest gets the headers as they were sent.
  if (match_.target != Match::Target::port) request_.headers["x-request-id"] = request_id_;
}

Task<Response> RoutedRequest::from_client() {
  const Routing routing = match_.routing();
  const bool is_route = match_.target == Match::Target::route;
  const bool needs_no_token =
      match_.access == Access::anyone && routing != Routing::build && id_.empty();
  if (is_route && needs_no_token) co_return co_await serve_here({});

  co_await identify_caller();
  if (is_route && match_.dialect != Dialect::data) {
    if (caller_ && !caller_->is_operator())
      co_await dependencies_.rates.count_request(caller_->tenant);
    if (routing == Routing::build) co_return co_await build();
    if (!caller_ && match_.access != Access::anyone) co_return co_await serve_here({});
  }
  if (routing == Routing::create) co_return co_await create();
  if (match_.target == Match::Target::signed_url)
    id_ = (co_await dependencies_.throttled_locator.find_signer(request_)).value_or("");
  co_return co_await (id_.empty() ? serve_here({}) : to_owner(id_));
}

bool RoutedRequest::is_for_envd() const {
  return match_.target == Match::Target::envd || match_.target == Match::Target::signed_url;
}

Task<Response> RoutedRequest::from_node(std::string id) {
  co_await identify_caller();
  if (id.empty()) {
    const std::optional<std::string> obstacle = dependencies_.node.obstacle();
    if (obstacle && match_.routing() == Routing::create)
      co_return misdirected_response(dependencies_.peers, *obstacle);
    co_return co_await serve_here({});
  }
  OwnerLocation location = co_await settle(std::move(id), true);
  if (location.elsewhere)
    co_return misdirected_response(dependencies_.peers, "the sandbox has moved");
  co_return co_await serve_here(std::move(location));
}

Task<void> RoutedRequest::identify_caller() {
  const std::string token = match_.api_token(request_);
  if (secret_in(token).empty()) co_return;
  const Credentials& credentials = dependencies_.credentials;
  caller_ = credentials.caller_with(token);
  if (caller_ || credentials.is_api_token(token)) co_return;
  co_await dependencies_.core.tokens().catch_up();  // Another node may just have made it.
  caller_ = credentials.caller_with(token);
}

std::string RoutedRequest::acting_tenant() const {
  const std::optional<std::string_view> named = request_.header("airlock-tenant");
  return named && caller_->is_operator() ? tenant_name_from(*named) : caller_->tenant;
}

bool RoutedRequest::is_vouched_for(const std::string& id) const {
  const Credentials& credentials = dependencies_.credentials;
  if (is_for_envd()) {
    // Only its signature can have led to a signed URL's sandbox.
    return match_.target == Match::Target::signed_url ||
           credentials.source_of(Handle::access, id,
                                 request_.header("x-access-token").value_or("")) != nullptr;
  }
  if (caller_) return true;
  if (credentials.source_of(Handle::volume, id, bearer_token(request_)) != nullptr) return true;
  if (const auto shown = request_.header(traffic_token_header)) {
    return credentials.source_of(Handle::traffic, id, *shown) != nullptr;
  }
  std::string token(request_.header(token_header).value_or(""));
  if (token.empty()) token = token_among_protocols(credentials, request_);
  if (token.empty()) token = bearer_token(request_);
  return !token.empty() && credentials.source_of_attachment(token, id) != nullptr;
}

Task<RoutedRequest::OwnerLocation> RoutedRequest::settle(std::string id, bool afresh) {
  cluster::Node& node = dependencies_.node;
  OwnerLocation location =
      co_await (is_vouched_for(id) ? node.locate(id, afresh)
                                   : dependencies_.throttled_locator.locate(id, afresh));
  if (match_.routing() != Routing::wake || location.sandbox.empty() || !caller_ ||
      caller_->role < Role::member ||
      (co_await dependencies_.core.guests().find(location.sandbox)).tenant != acting_tenant()) {
    co_return location;
  }
  location.request_guard.reset();
  if (const std::optional<Error> error =
          co_await error_from(node.find_room_for(location.sandbox))) {
    spdlog::warn("{} has to wait for room here: {}", location.sandbox, error->message);
  }
  co_return co_await node.locate(id, true);
}

Task<Response> RoutedRequest::to_owner(std::string id) {
  Relay::Delivery last;
  std::string unreached_url;
  for (int tried = 0; tried < owners_tried_max; ++tried) {
    if (tried > 1) co_await dependencies_.core.runtime().clock.sleep(tried * owner_retry_delay);
    OwnerLocation location = co_await settle(id, tried > 0);
    if (!location.elsewhere) co_return co_await serve_here(std::move(location));
    if (location.elsewhere->url == unreached_url) break;
    last = co_await send_to(*location.elsewhere, id);
    if (last.fate == Relay::Fate::answered || last.fate == Relay::Fate::lost) break;
    if (last.fate == Relay::Fate::unreached) unreached_url = location.elsewhere->url;
  }
  if (is_id(id, id_prefix::sandbox)) last.response.served.sandbox = id;
  co_return std::move(last.response);
}

Task<Relay::Delivery> RoutedRequest::send_to(cluster::Member node, std::string id) {
  if (caller_) request_.charge_to(caller_->tenant);
  Relay::Delivery delivery = co_await relay_.send_to(std::move(node), std::move(id));
  if (caller_) {
    delivery.response.served.tenant = caller_->tenant;
    delivery.response.served.cause.principal = caller_->cause.principal;
  }
  co_return delivery;
}

Task<Response> RoutedRequest::serve_here(OwnerLocation location) {
  // A create that is refused may go on to another node.
  Request request = match_.routing() == Routing::create ? request_ : Request();
  if (location.sandbox.empty() || match_.routing() == Routing::move) location = {};
  // Only here is the tenant of a call to envd known.
  if (is_for_envd() && !location.sandbox.empty() && request_.target != "/health" &&
      is_vouched_for(location.sandbox)) {
    const Sandbox sandbox = co_await dependencies_.core.guests().find(location.sandbox);
    co_await dependencies_.rates.count_request(sandbox.tenant);
  }
  if (match_.routing() != Routing::create) request = std::move(request_);
  if (location.sandbox.empty()) co_return co_await dependencies_.local.handle(std::move(request));

  const auto await_departure = [&node = dependencies_.node, sandbox = location.sandbox] {
    return node.departure_of(sandbox);
  };
  request.await_departure = await_departure;
  Request head = match_.target == Match::Target::port ? Request() : head_of(request);
  Response response = co_await dependencies_.local.handle(std::move(request));
  if (response.resume && dependencies_.node.streams_can_resume()) {
    follow_move(response, await_departure, std::move(head),
                std::bind_front(route_again, std::ref(dependencies_)));
  } else if (response.stream) {
    // The guard lets a short stream end before the move.
    follow_move(
        response,
        [await_departure, request_guard = location.request_guard] { return await_departure(); }, {},
        {});
  } else if (response.take_over && match_.target == Match::Target::port) {
    response.take_over = [serve = std::move(response.take_over),
                          request_guard = location.request_guard](Wire& client) {
      return serve(client);
    };
  }
  co_return response;
}

}  // namespace airlock::http
