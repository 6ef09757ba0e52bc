#include "network/attempt_tally.hpp"

namespace airlock {

void AttemptTally::add(NetworkAttempts attempt) {
  const auto key = [](const NetworkAttempts& row) {
    return std::tie(row.transport, row.name, row.address, row.port, row.allowed);
  };
  std::vector<NetworkAttempts>& rows = gathered_.attempts;
  if (const auto row = std::ranges::find(rows, key(attempt), key); row != rows.end()) {
    ++row->count;
  } else if (std::ranges::count(rows, attempt.allowed, &NetworkAttempts::allowed) < rows_max) {
    attempt.count = 1;
    rows.push_back(std::move(attempt));
  } else {
    ++(attempt.allowed ? gathered_.other_allowed : gathered_.other_denied);
  }
}

Duration AttemptTally::delay(Instant now) const {
  return std::clamp(paid_until_ - now - (burst - 1) * interval, delay_min, interval);
}

NetworkObserved AttemptTally::take(Instant now) {
  paid_until_ = std::max(paid_until_, now) + interval;
  return std::exchange(gathered_, {});
}

}  // namespace airlock
