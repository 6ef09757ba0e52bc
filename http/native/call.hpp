#pragma once

#include "http/native/errors.hpp"
#include "http/route.hpp"

namespace airlock::http::native {

/// A request to the native API, with the conventions that all its routes share. What does not
/// follow them is thrown as a refusal.
struct Call : http::Call {
  /// A path parameter that must be an id.
  [[nodiscard]] std::string id(std::string_view parameter, std::string_view prefix) const;
  [[nodiscard]] std::string sandbox_id() const { return id("sandbox_id", id_prefix::sandbox); }
  /// The path's session id, which may be of any kind of session.
  [[nodiscard]] std::string session_id() const;

  /// The body as JSON. Keys that the route does not take are refused: see route_input.hpp.
  [[nodiscard]] Json json_body() const;
  /// Like json_body(), but an empty body counts as an empty object.
  [[nodiscard]] Json optional_json_body() const;

  /// From the Idempotency-Key header. `meaning` is the request as it was understood.
  [[nodiscard]] Idempotency idempotency(const Json& meaning) const;

  [[nodiscard]] bool accepts_event_stream() const;

  /// The Last-Event-ID header, unless it is absent or blank.
  [[nodiscard]] std::optional<std::uint64_t> last_event_id() const;

  /// How long the client will wait, from `Prefer: wait`. Zero without that header.
  [[nodiscard]] Duration timeout() const;
  [[nodiscard]] Response with_timeout_applied(Response response) const;

  [[nodiscard]] PageRequest page_request() const;

  template <class Item, class Describe>
  [[nodiscard]] Response page_response(const Page<Item>& page, Describe describe) const {
    std::vector<std::invoke_result_t<Describe, const Item&>> items;
    items.reserve(page.items.size());
    for (const Item& item : page.items) items.push_back(describe(item));
    const auto cursor =
        page.next ? std::optional(credentials.cursor(scope(), *page.next)) : std::nullopt;
    JsonObject body;
    body.add("data", items).add("next_cursor", cursor);
    if (!page.missing_nodes.empty()) body.add("missing_nodes", Json(page.missing_nodes));
    return json_response(200, std::move(body));
  }

 private:
  /// The route and its parameters: what a key or a cursor is good for.
  [[nodiscard]] std::string scope() const;
};

using Route = RouteFor<Call>;

/// The Idempotency-Key header, as it is good for `scope`: a route, and then its parameters.
std::string scoped_key(std::string scope, const Request& request);

/// Throws unless a data-plane URL has a well-formed session id and no token.
void require_session_url(const Request& request, std::string_view session);

std::vector<Route> sandbox_routes();
std::vector<Route> lifecycle_routes();
std::vector<Route> snapshot_routes();
std::vector<Route> step_routes();
std::vector<Route> upload_routes();
std::vector<Route> operation_routes();
std::vector<Route> command_routes();
std::vector<Route> process_routes();
std::vector<Route> template_routes();
std::vector<Route> file_routes();
std::vector<Route> history_routes();
std::vector<Route> network_routes();
std::vector<Route> port_routes();
std::vector<Route> secret_routes();
std::vector<Route> session_routes();
std::vector<Route> caller_routes();
std::vector<Route> disk_routes();
std::vector<Route> usage_routes();
std::vector<Route> event_routes();
std::vector<Route> volume_routes();

/// The routes outside /v1.
std::vector<Route> backup_routes();
std::vector<Route> service_routes();
std::vector<Route> log_routes();
std::vector<Route> node_routes();
std::vector<Route> operator_routes();
std::vector<Route> pool_routes();
std::vector<Route> stock_routes();
std::vector<Route> tenant_routes();
std::vector<Route> token_routes();

}  // namespace airlock::http::native
