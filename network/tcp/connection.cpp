#include "network/tcp/connection.hpp"

#include <boost/endian/conversion.hpp>

#include "network/http/http1_proxy.hpp"
#include "network/http/http2_proxy.hpp"
#include "network/stream/pump.hpp"

namespace airlock::net {
namespace {

constexpr std::chrono::seconds accept_time_max{10};
// For the rest of a first line. After that it is passed on, in case its client waits for an answer.
constexpr std::chrono::milliseconds first_line_wait{50};

bool pass_servers_bytes(Stream& server, Stream& guest, bool& has_server_spoken) {
  bool moved = server.input().empty() && server.fill();
  // The settings of HTTP/2 are for the proxy that will check its requests.
  if (guest.has_room() && (has_server_spoken || !begins_like_http2_server(server.input()))) {
    has_server_spoken |= !server.input().empty();
    moved |= !server.input().empty();
    guest.write(server.input());
    server.consume(server.input().size());
    if (server.has_ended()) guest.finish();
  }
  moved |= server.flush();
  return guest.flush() || moved;
}

}  // namespace

Task<void> Connection::run() {
  if (context_.is_name_server(syn_.flow.remote)) co_return co_await serve_look_ups();
  if (context_.is_volume(syn_.flow.remote)) co_return co_await accept();
  EgressRoute route{.addresses = {syn_.flow.remote.address()}, .port = syn_.flow.remote.port()};
  const auto find_route = [&]() -> Task<void> {
    route = co_await context_.names.route_to(syn_.flow.remote);
  };
  co_await error_from(find_route());
  const NetworkAttempts row = row_for(Transport::tcp, syn_.flow, route);
  if (context_.admission(route, route.name) != Permission::denied) {
    route_ = route;
    name_ = route.name;
  } else if (!is_matched_by_name_alone()) {
    context_.recorder->add(row);
    co_return context_.gate.send_to_guest(syn_.flow, reset_packet(syn_));
  }
  meter_.emplace(*context_.recorder, row, route_.has_value());
  if (route_ && !co_await dial()) co_return;
  co_await accept();
  co_await serve(co_await read_greeting(*guest_, route_ ? &outbound_.stream() : nullptr));
}

bool Connection::is_matched_by_name_alone() const {
  const NetworkPolicy& policy = context_.config.policy;
  const int port = syn_.flow.remote.port();
  return policy.dns_servers && (port == 80 || port == 443) &&
         std::ranges::any_of(policy.allow, &Destination::is_name);
}

Task<bool> Connection::dial() {
  const std::optional<Error> error = co_await error_from(outbound_.dial(*route_));
  if (!error) co_return true;
  meter_->asked_for({}, true, error->message);
  if (!guest_) {
    context_.gate.send_to_guest(syn_.flow, error->code == Errc::forbidden
                                               ? reset_packet(syn_)
                                               : unreachable_packet(syn_, Unreachable::host));
  }
  co_return false;
}

Task<void> Connection::accept() {
  is_admitted_ = true;
  context_.gate.admit(syn_);
  return wakeup_.run_within(accept_time_max,
                            [this] { return is_accepted_ ? Progress::done : Progress::blocked; });
}

void Connection::take_repeated_syn() {
  if (is_admitted_ && !is_accepted_) context_.gate.admit(syn_);
}

void Connection::take_socket(TcpSocket socket) {
  if (!is_admitted_ || is_accepted_) return;
  if (context_.is_volume(syn_.flow.remote)) {
    context_.accept_volume(syn_.flow.remote.port(), std::move(socket));
  } else {
    guest_.emplace(std::move(socket), wakeup_,
                   Toll{meter_ ? &meter_->sent_bytes : nullptr, &context_.upload},
                   Toll{meter_ ? &meter_->received_bytes : nullptr, &context_.download});
  }
  is_accepted_ = true;
  wakeup_.notify();
}

Task<void> Connection::serve_look_ups() {
  co_await accept();
  const auto serve_one = [&]() -> Task<void> {
    const std::string size = co_await read_exactly(wakeup_, *guest_, 2);
    const std::string packet = co_await read_exactly(
        wakeup_, *guest_,
        boost::endian::load_big_u16(reinterpret_cast<const unsigned char*>(size.data())));
    const std::string answer = co_await context_.answer(parse_dns_query(packet).value());
    guest_->write(
        std::string{static_cast<char>(answer.size() >> 8), static_cast<char>(answer.size())} +
        answer);
  };
  while (guest_->has_room() && !co_await error_from(serve_one())) {
  }
  co_await finish_sending(wakeup_, *guest_);
}

// Meanwhile the server's bytes pass, for protocols in which it speaks first.
Task<Greeting> Connection::read_greeting(Stream& guest, Stream* server) {
  Greeting greeting;
  std::string passed;
  std::optional<SteadyClock::time_point> pass_at;
  bool has_server_spoken = false;
  co_await wakeup_.run([&] {
    const bool has_more = guest.fill();
    if (has_more)
      greeting =
          classify_greeting(passed + std::string(guest.input().substr(0, greeting_bytes_max)));
    if (greeting.protocol != Protocol::undecided) return Progress::done;
    if (guest.has_ended()) {
      greeting.protocol =
          greeting.may_be_complete || guest.input().empty() ? Protocol::other : Protocol::tls;
      return Progress::done;
    }
    if (server == nullptr) return progress_if(has_more);
    if (greeting.may_be_complete && !guest.input().empty()) {
      if (!pass_at) pass_at = SteadyClock::now() + first_line_wait;
      if (SteadyClock::now() < *pass_at) {
        wakeup_.notify_at(*pass_at);
      } else {
        passed += guest.input();
        server->write(guest.input());
        guest.consume(guest.input().size());
      }
    }
    return progress_if(pass_servers_bytes(*server, guest, has_server_spoken) || has_more);
  });
  has_passed_bytes_ = !passed.empty();
  co_return greeting;
}

void Connection::require_allowed(const std::string& name) {
  const bool is_allowed = route_ && context_.admission(*route_, name) != Permission::denied;
  meter_->asked_for(name, is_allowed,
                    is_allowed || !name.empty() ? "" : "it gave no valid server name or host");
  if (!is_allowed) throw Failure(Errc::forbidden, "the name is not allowed");
  name_ = name;
}

bool Connection::must_intercept() const {
  const GatewayConfig& config = context_.config;
  const Site site{name_, syn_.flow.remote};
  const auto is_exempt = [&](const Destination& rule) {
    return covers(rule, name_, site.dialled.address(), site.dialled.port());
  };
  return protocol_ == Protocol::tls &&
         std::ranges::none_of(config.policy.interception_exemptions, is_exempt) &&
         (config.policy.intercepts_all || has_credentials(config, site));
}

Task<void> Connection::serve(Greeting greeting) {
  // Its requests look like HTTP's, and some HTTP servers take them, so it passes only on its own
  // port.
  constexpr int rtsp_port = 554;
  if (greeting.protocol == Protocol::http1 && syn_.flow.remote.port() == rtsp_port)
    greeting = {Protocol::other};
  if (!route_) {
    route_ = co_await context_.names.route_to(greeting.name, syn_.flow.remote.port());
    require_allowed(greeting.name);
    if (!co_await dial()) co_return;
  }
  const bool is_http = greeting.protocol == Protocol::http1 || greeting.protocol == Protocol::http2;
  const bool is_open = context_.names.permission(*route_, "") == Permission::open;
  if (!is_open && has_passed_bytes_ && greeting.protocol != Protocol::other) {
    meter_->asked_for(greeting.name, false, "its first line came too slowly to be checked");
    co_return;
  }
  if (is_http && !is_open) {
    protocol_ = greeting.protocol;
    is_inspected_ = true;
    const HttpScope scope{context_, wakeup_,
                          *guest_,  outbound_.stream(),
                          {},       [this](const std::string& name) { require_allowed(name); }};
    co_return co_await (protocol_ == Protocol::http1 ? proxy_http1(scope) : proxy_http2(scope));
  }
  require_allowed(greeting.protocol == Protocol::other ? name_ : greeting.name);
  protocol_ = greeting.protocol;
  if (must_intercept()) co_return co_await intercept(std::move(greeting));
  co_await relay(wakeup_, *guest_, outbound_.stream());
}

// The server comes first, so that the guest can be given the protocol that it has chosen.
Task<void> Connection::intercept(Greeting greeting) {
  is_inspected_ = true;
  const Site site{name_, syn_.flow.remote};
  const auto server = TlsStream::to_server(outbound_.stream(), site.host(), greeting.tls_protocols);
  const std::optional<Error> failure = co_await error_from(server->handshake(wakeup_));
  if (failure) meter_->asked_for({}, true, failure->message);
  const auto guest = TlsStream::to_guest(
      *guest_, site.host(), failure ? "http/1.1" : server->protocol(), context_.dialer.authority());
  if (const std::optional<Error> refusal = co_await error_from(guest->handshake(wakeup_))) {
    meter_->asked_for({}, true, "the guest did not accept the interception; " + refusal->message);
    co_return co_await finish_sending(wakeup_, *guest_);
  }
  guest->end_like(*server);
  server->end_like(*guest);
  const HttpScope scope{context_, wakeup_,
                        *guest,   *server,
                        site,     [this](const std::string& name) { require_allowed(name); }};
  if (failure)
    co_return co_await refuse_http1(
        scope, {502, "Airlock cannot reach " + site.host() + ", since " + failure->message});
  if (server->protocol() == "h2") co_return co_await proxy_http2(scope);
  // Where there are credentials only HTTP may pass, since nothing else would be masked.
  if (!server->protocol().starts_with("http/") && !has_credentials(context_.config, site)) {
    const Protocol inside = (co_await read_greeting(*guest, server.get())).protocol;
    if (inside == Protocol::other) co_return co_await relay(wakeup_, *guest, *server);
    if (has_passed_bytes_) co_return;
    if (inside == Protocol::http2) co_return co_await proxy_http2(scope);
  }
  co_await proxy_http1(scope);
}

bool Connection::is_still_allowed() const {
  if (!route_) return true;  // It has yet to be judged, or is a look-up.
  const Permission permission = context_.names.permission(*route_, name_);
  if (permission == Permission::denied) return false;
  if (is_inspected_) return true;
  const bool is_http = protocol_ == Protocol::http1 || protocol_ == Protocol::http2;
  return !must_intercept() && (!is_http || permission == Permission::open);
}

std::optional<SteadyClock::time_point> Connection::half_closed_since() {
  if (!guest_ || !guest_->is_half_closed()) return std::nullopt;
  return guest_->last_active();
}

}  // namespace airlock::net
