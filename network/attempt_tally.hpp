#pragma once

#include "base/time.hpp"
#include "events/network_record.hpp"

namespace airlock::net {

/// Gathers a guest's connections into events, so few and so small that a flood cannot fill the log.
class AttemptTally {
 public:
  /// Allowed and denied attempts each get this many rows, so that neither can hide the other.
  static constexpr std::ptrdiff_t rows_max = 16;
  /// Each also gets this much for the hosts of the rest, of which one takes its length and 40.
  static constexpr std::size_t host_bytes_max = 128 * 1024;
  static constexpr std::size_t request_rows_max = 128;
  static constexpr Duration delay_min = std::chrono::seconds(1);
  /// After a burst of this many events, one more is allowed in each interval.
  static constexpr int burst = 30;
  static constexpr Duration interval = std::chrono::minutes(1);

  /// If this is false, the attempt must be refused, since the event could not name its host.
  [[nodiscard]] bool has_room_to_allow(const std::string& host) const;
  void add(const NetworkAttempts& attempts);
  void add(const InterceptedRequests& request);
  [[nodiscard]] bool empty() const {
    return gathered_.attempts.empty() && gathered_.requests.empty();
  }

  /// How long to go on gathering before take().
  [[nodiscard]] Duration delay(Instant now) const;
  NetworkObserved take(Instant now);

 private:
  struct OtherHosts {
    std::map<std::string, HostAttempts> rows;
    std::size_t bytes = 0;

    [[nodiscard]] bool has_room_for(const std::string& host) const {
      return bytes < host_bytes_max || rows.contains(host);
    }
  };

  void add_to_other_hosts(const NetworkAttempts& attempts);

  NetworkObserved gathered_;
  OtherHosts allowed_;
  OtherHosts denied_;
  Instant paid_until_;
};

inline const std::string& host_of(const NetworkAttempts& attempts) {
  return attempts.name.empty() ? attempts.address : attempts.name;
}

}  // namespace airlock::net
