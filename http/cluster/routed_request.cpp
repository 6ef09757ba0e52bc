#include "http/cluster/routed_request.hpp"

#include <spdlog/spdlog.h>

#include "http/e2b/envd.hpp"
#include "http/e2b/traffic.hpp"
#include "http/ports/port_headers.hpp"
#include "http/transport/common_headers.hpp"
#include "http/transport/syntax.hpp"
#include "service/sandboxes/guest_requests.hpp"

namespace airlock::http {
namespace {

constexpr int owners_tried_max = 6;
constexpr Duration owner_retry_delay{50};

Task<void> write_nothing() { co_return; }

/// Cuts the stream between two writes, as a restart would. Its own last words would be false.
/// The visit lets a short command end first, since not every client can resume.
Task<void> stream_until_departure(std::function<Task<void>(BodyWriter)> stream,
                                  std::function<Task<void>()> await_departure,
                                  [[maybe_unused]] cluster::Node::Visit visit, BodyWriter write) {
  bool has_left = false;
  const auto cut = [&]() -> Task<void> {
    co_await await_departure();
    has_left = true;
  };
  const auto write_while_here = [&](std::string bytes) {
    return has_left ? write_nothing() : write(std::move(bytes));
  };
  co_await either(stream(write_while_here), cut());
  if (has_left) throw Failure(Errc::link_lost, "the sandbox has moved");
}

}  // namespace

Errand::Errand(Junction& junction, Request request)
    : junction_(junction),
      request_(std::move(request)),
      subject_(subject_of(request_, junction.domain)),
      request_id_(request_id_of(request_, junction.core.runtime().clock.now())) {
  // A guest gets the headers as they were sent.
  if (subject_.audience != Subject::Audience::port) request_.headers["x-request-id"] = request_id_;
}

Task<Response> Errand::from_client() {
  using enum Subject::Kind;
  if (subject_.kind == service) co_return co_await serve_here({});
  co_await identify_caller();
  if (subject_.audience == Subject::Audience::api) {
    if (caller_ && !caller_->is_operator()) co_await junction_.rates.count_request(caller_->tenant);
    if (subject_.kind == Subject::Kind::build) co_return co_await Errand::build();
    if (!caller_) co_return co_await serve_here({});
  }
  if (subject_.kind == Subject::Kind::create) co_return co_await Errand::create();
  if (subject_.kind == signed_url) {
    subject_.id = (co_await junction_.strangers.find_signer(request_)).value_or("");
  }
  co_return co_await (subject_.id.empty() ? serve_here({}) : to_owner(subject_.id));
}

Task<Response> Errand::from_node(std::string id) {
  co_await identify_caller();
  if (id.empty()) {
    const std::optional<std::string> obstacle = junction_.node.obstacle();
    if (obstacle && subject_.kind == Subject::Kind::create)
      co_return misdirected_response(junction_.peers, *obstacle);
    co_return co_await serve_here({});
  }
  Lead lead = co_await settle(std::move(id), true);
  if (lead.elsewhere) co_return misdirected_response(junction_.peers, "the sandbox has moved");
  co_return co_await serve_here(std::move(lead));
}

Task<void> Errand::identify_caller() {
  const bool is_for_port = subject_.audience == Subject::Audience::port;
  const std::optional<std::string_view> named =
      request_.header(is_for_port ? token_header : "x-api-key");
  const bool heeds_name = named && (is_for_port || subject_.dialect == Subject::Dialect::e2b);
  const std::string token = heeds_name ? std::string(*named) : bearer_token(request_);
  if (secret_in(token).empty()) co_return;
  const Credentials& credentials = junction_.credentials;
  caller_ = credentials.caller_with(token);
  if (caller_ || credentials.is_api_token(token)) co_return;
  co_await junction_.core.tokens().catch_up();  // Another node may just have made it.
  caller_ = credentials.caller_with(token);
}

std::string Errand::acting_tenant() const {
  const std::optional<std::string_view> named = request_.header("airlock-tenant");
  return named && caller_->is_operator() ? tenant_name_from(*named) : caller_->tenant;
}

bool Errand::is_vouched_for(const std::string& id) const {
  const Credentials& credentials = junction_.credentials;
  if (subject_.audience == Subject::Audience::envd) {
    // Only its signature can have led to a signed URL's sandbox.
    return subject_.kind == Subject::Kind::signed_url ||
           credentials.source_of(Handle::access, id,
                                 request_.header("x-access-token").value_or("")) != nullptr;
  }
  if (caller_) return true;
  if (const auto shown = request_.header(e2b::traffic_token_header)) {
    return credentials.source_of(Handle::traffic, id, *shown) != nullptr;
  }
  std::string token(request_.header(token_header).value_or(""));
  if (token.empty()) token = token_among_protocols(credentials, request_);
  if (token.empty()) token = bearer_token(request_);
  return !token.empty() && credentials.source_of_attachment(token, id) != nullptr;
}

Task<Errand::Lead> Errand::settle(std::string id, bool afresh) {
  cluster::Node& node = junction_.node;
  Lead lead = co_await (is_vouched_for(id) ? node.locate(id, afresh)
                                           : junction_.strangers.locate(id, afresh));
  if (subject_.kind != Subject::Kind::wake || lead.sandbox.empty() || !caller_ ||
      caller_->role < Role::member ||
      (co_await junction_.core.guests().find(lead.sandbox)).tenant != acting_tenant()) {
    co_return lead;
  }
  lead.visit.reset();
  if (const std::optional<Error> error = co_await error_from(node.find_room_for(lead.sandbox))) {
    spdlog::warn("{} has to wait for room here: {}", lead.sandbox, error->message);
  }
  co_return co_await node.locate(id, true);
}

Task<Response> Errand::to_owner(std::string id) {
  Relay::Delivery last;
  std::string unreached_url;
  for (int tried = 0; tried < owners_tried_max; ++tried) {
    if (tried > 1) co_await junction_.core.runtime().clock.sleep(tried * owner_retry_delay);
    Lead lead = co_await settle(id, tried > 0);
    if (!lead.elsewhere) co_return co_await serve_here(std::move(lead));
    if (lead.elsewhere->url == unreached_url) break;
    last = co_await send_to(*lead.elsewhere, id);
    if (last.fate == Relay::Fate::answered || last.fate == Relay::Fate::lost) break;
    if (last.fate == Relay::Fate::unreached) unreached_url = lead.elsewhere->url;
  }
  if (is_id(id, id_prefix::sandbox)) last.response.served.sandbox = id;
  co_return std::move(last.response);
}

Task<Relay::Delivery> Errand::send_to(cluster::Member node, std::string id) {
  if (caller_) request_.charge_to(caller_->tenant);
  Relay::Delivery delivery = co_await relay_.send_to(std::move(node), std::move(id));
  if (caller_) {
    delivery.response.served.tenant = caller_->tenant;
    delivery.response.served.cause.principal = caller_->cause.principal;
  }
  co_return delivery;
}

Task<Response> Errand::serve_here(Lead lead) {
  // A create that is refused may go on to another node.
  Request request = subject_.kind == Subject::Kind::create ? request_ : Request();
  if (lead.sandbox.empty() || subject_.kind == Subject::Kind::move) lead = {};
  // Only here is the tenant of a call to envd known.
  if (subject_.audience == Subject::Audience::envd && !lead.sandbox.empty() &&
      request_.target != "/health" && is_vouched_for(lead.sandbox)) {
    const Sandbox sandbox = co_await junction_.core.guests().find(lead.sandbox);
    co_await junction_.rates.count_request(sandbox.tenant);
  }
  if (subject_.kind != Subject::Kind::create) request = std::move(request_);
  if (lead.sandbox.empty()) co_return co_await junction_.local.handle(std::move(request));

  const auto await_departure = [&node = junction_.node, sandbox = lead.sandbox] {
    return node.departure_of(sandbox);
  };
  request.await_departure = await_departure;
  Response response = co_await junction_.local.handle(std::move(request));
  if (response.stream) {
    response.stream = std::bind_front(stream_until_departure, std::move(response.stream),
                                      await_departure, lead.visit);
  } else if (response.take_over && subject_.audience == Subject::Audience::port) {
    response.take_over = [serve = std::move(response.take_over), visit = lead.visit](Wire& client) {
      return serve(client);
    };
  }
  co_return response;
}

}  // namespace airlock::http
