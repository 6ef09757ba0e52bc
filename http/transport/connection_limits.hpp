#pragma once

#include <list>
#include <map>

#include "base/clock.hpp"

namespace airlock::http {

/// What all clients together can make the server hold: connections, and the bodies of requests.
/// For the I/O thread only.
class ConnectionLimits {
 public:
  /// A reservation of connections or bytes, which is released when it is dropped.
  using Place = SharedGuard<ConnectionLimits>;

  /// Limits on buffered request bodies. Each connection may also have one small body.
  static constexpr std::size_t body_bytes_max = 64 * 1024 * 1024;
  static constexpr std::size_t tenant_body_bytes_max = 24 * 1024 * 1024;
  static constexpr std::size_t small_body_bytes = 4 * 1024;

  /// Connections past the limit that are kept just long enough to be told so.
  static constexpr std::size_t refusals_max = 64;

  ConnectionLimits(const Runtime& runtime, std::size_t connections_max)
      : clock_(runtime.clock), connections_max_(connections_max), refusal_ended_(runtime.io) {}

  /// Reserves a connection. At the limit, it closes the longest idle one, or else returns null.
  Place for_connection();
  Task<Place> for_refusal();

  /// Marks a connection as idle while the result is kept. `close` is called to evict it.
  Place for_idling(std::function<void()> close);

  /// Counts a tenant's request until its response or stream ends. Throws `rate_limited` if the
  /// tenant has so many that others could not connect.
  Place for_request_of(const std::string& tenant);

  /// Reserves memory for a body. Null if there is none. Anonymous clients count as one tenant.
  Place for_body_part(const std::string& tenant, std::size_t bytes);

 private:
  struct Idler {
    Instant since;
    std::function<void()> close;
  };

  Clock& clock_;
  std::size_t connections_max_;
  std::size_t connections_ = 0;
  std::size_t refusals_ = 0;
  std::size_t body_bytes_ = 0;
  Condition refusal_ended_;
  std::list<Idler> idlers_;  ///< Longest first.
  std::list<Idler> closing_;
  std::map<std::string, std::size_t> requests_by_tenant_;
  std::map<std::string, std::size_t> body_bytes_by_tenant_;
};

}  // namespace airlock::http
