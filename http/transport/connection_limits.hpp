#pragma once

#include <list>
#include <map>

#include "base/clock.hpp"

namespace airlock::http {

/// What all clients together can make the server hold: connections, and the bodies of requests.
/// For the I/O thread only.
class ConnectionLimits {
 public:
  /// Dropping it gives the room back.
  using Place = SharedGuard<ConnectionLimits>;

  /// Of bodies that are held whole. Each connection may have a small one besides.
  static constexpr std::size_t body_bytes_max = 64 * 1024 * 1024;
  static constexpr std::size_t tenant_body_bytes_max = 24 * 1024 * 1024;
  static constexpr std::size_t small_body_bytes = 4 * 1024;

  /// Connections past the limit that are kept just long enough to be told so.
  static constexpr std::size_t refusals_max = 64;

  ConnectionLimits(const Runtime& runtime, std::size_t connections_max)
      : clock_(runtime.clock), connections_max_(connections_max), refusal_ended_(runtime.io) {}

  /// At the limit, the connection that has been idle longest makes way. Null if none can.
  Place for_connection();
  Task<Place> for_refusal();

  /// While it is kept, `close` may be called.
  Place for_idling(std::function<void()> close);

  /// For a request until its answer's end, be that a stream. Throws `rate_limited` if the tenant
  /// has so many that others could not connect.
  Place for_request_of(const std::string& tenant);

  /// Null if there is no room. All who have no token count as one tenant.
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
