#include "network/attempt_tally.hpp"

namespace airlock::net {
namespace {

constexpr std::size_t host_row_overhead_bytes = 40;

void add_counts(auto& row, const NetworkAttempts& attempts) {
  row.count += attempts.count;
  row.sent_bytes += attempts.sent_bytes;
  row.received_bytes += attempts.received_bytes;
}

}  // namespace

bool AttemptTally::has_room_to_allow(const std::string& host) const {
  return allowed_.has_room_for(host);
}

void AttemptTally::add(const NetworkAttempts& attempts) {
  const auto key = [](const NetworkAttempts& row) {
    return std::tie(row.port, row.allowed, row.transport, row.name, row.address, row.failure);
  };
  std::vector<NetworkAttempts>& rows = gathered_.attempts;
  if (const auto row = std::ranges::find(rows, key(attempts), key); row != rows.end()) {
    add_counts(*row, attempts);
  } else if (std::ranges::count(rows, attempts.allowed, &NetworkAttempts::allowed) < rows_max) {
    rows.push_back(attempts);
  } else {
    add_to_other_hosts(attempts);
  }
}

void AttemptTally::add_to_other_hosts(const NetworkAttempts& attempts) {
  (attempts.allowed ? gathered_.other_allowed : gathered_.other_denied) += attempts.count;
  OtherHosts& hosts = attempts.allowed ? allowed_ : denied_;
  const std::string& host = host_of(attempts);
  if (!attempts.allowed && !hosts.has_room_for(host)) return;
  const auto [row, is_new] = hosts.rows.try_emplace(host, HostAttempts{host, attempts.allowed});
  if (is_new) hosts.bytes += host.size() + host_row_overhead_bytes;
  add_counts(row->second, attempts);
}

void AttemptTally::add(const InterceptedRequests& request) {
  const auto key = [](const InterceptedRequests& row) {
    return std::tie(row.status, row.path, row.method, row.name, row.secrets);
  };
  std::vector<InterceptedRequests>& rows = gathered_.requests;
  // Requests that only read have rows of their own, so that they cannot hide those that write.
  const auto only_reads = [](const InterceptedRequests& row) {
    return row.method == "GET" || row.method == "HEAD";
  };
  if (const auto row = std::ranges::find(rows, key(request), key); row != rows.end()) {
    row->count += request.count;
  } else if (std::cmp_less(std::ranges::count(rows, only_reads(request), only_reads),
                           request_rows_max)) {
    rows.push_back(request);
  } else {
    gathered_.other_requests += request.count;
  }
}

Duration AttemptTally::delay(Instant now) const {
  return std::clamp(paid_until_ - now - (burst - 1) * interval, delay_min, interval);
}

NetworkObserved AttemptTally::take(Instant now) {
  paid_until_ = std::max(paid_until_, now) + interval;
  for (OtherHosts* hosts : {&allowed_, &denied_}) {
    for (auto& [host, row] : std::exchange(*hosts, {}).rows)
      gathered_.other_hosts.push_back(std::move(row));
  }
  return std::exchange(gathered_, {});
}

}  // namespace airlock::net
