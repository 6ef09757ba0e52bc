#pragma once

#include "http/e2b/errors.hpp"
#include "http/field.hpp"
#include "http/route.hpp"

namespace airlock::http::e2b {

/// The SDKs keep a connection for five minutes, and do not repeat a request that dies on a stale
/// one.
inline constexpr std::chrono::seconds pooled_connection_time{640};

/// A request to E2B's control plane. Refusals are thrown.
struct Call : http::Call {
  /// The core's id for the path's `{sandbox}`.
  [[nodiscard]] std::string sandbox_id() const;
  /// The body as JSON. An empty body counts as an empty object.
  [[nodiscard]] Json json_body() const;
  /// From the Idempotency-Key header, which is optional.
  [[nodiscard]] std::optional<Idempotency> idempotency() const;
  /// A query parameter. Empty if it is absent or blank.
  [[nodiscard]] std::optional<std::string> query(std::string_view name) const {
    return request.parameter(name);
  }
  [[nodiscard]] std::optional<std::uint64_t> query_number(std::string_view name) const;
  /// Such as `http://127.0.0.1:8080`: where the client has found this server.
  [[nodiscard]] std::string origin() const;

  /// From `limit` and `nextToken`. A token fits only the `list` that it was made for.
  [[nodiscard]] PageRequest page_request(std::string_view list) const;
  [[nodiscard]] Response page_response(std::string_view list, const Json& items,
                                       const std::optional<std::string>& next,
                                       const std::vector<std::string>& missing_nodes = {}) const;
};

/// Refuses a member of `object` that is set and is not among `known`, so that no setting of a newer
/// SDK is ignored. An empty list or object counts as not set.
void refuse_other_members(const Field& object, std::initializer_list<std::string_view> known);

using Route = RouteFor<Call>;

/// The first route that matches serves.
std::vector<Route> sandbox_routes();
std::vector<Route> log_routes();
std::vector<Route> lifecycle_routes();
std::vector<Route> secret_routes();
std::vector<Route> snapshot_routes();
std::vector<Route> template_routes();
std::vector<Route> volume_routes();

}  // namespace airlock::http::e2b
