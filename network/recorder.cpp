#include "network/recorder.hpp"

namespace airlock::net {

bool Recorder::has_room_to_allow(const std::string& host) const {
  const std::lock_guard lock(mutex_);
  return tally_.has_room_to_allow(host);
}

void Recorder::gather(const NetworkAttempts& attempts) {
  traffic_.sent_bytes += attempts.sent_bytes;
  traffic_.received_bytes += attempts.received_bytes;
  if (attempts.transport == Transport::tcp) {
    traffic_.connections += attempts.count;
    if (!attempts.allowed) traffic_.denied_connections += attempts.count;
  }
  if (!attempts.allowed && attempts.count > 0 && !host_of(attempts).empty()) {
    ++traffic_.denials;
    traffic_.last_denied_host = host_of(attempts);
  }
  if (tally_.empty()) on_news_();
  tally_.add(attempts);
}

void Recorder::add(NetworkAttempts attempt) {
  attempt.count = 1;
  const std::lock_guard lock(mutex_);
  gather(attempt);
}

void Recorder::add(const InterceptedRequests& request) {
  const std::lock_guard lock(mutex_);
  if (tally_.empty()) on_news_();
  tally_.add(request);
}

Traffic Recorder::traffic() const {
  const std::lock_guard lock(mutex_);
  Traffic traffic = traffic_;
  for (const Meter* meter : meters_) {
    traffic.sent_bytes += meter->sent_bytes;
    traffic.received_bytes += meter->received_bytes;
    if (meter->row_.transport != Transport::tcp) continue;
    ++traffic.open_connections;
    traffic.connections += meter->row_.count;
  }
  return traffic;
}

std::optional<Duration> Recorder::next_report(Instant now) const {
  const std::lock_guard lock(mutex_);
  const auto is_unrecorded = [](const Meter* meter) { return meter->row_.count > 0; };
  if (!tally_.empty() || std::ranges::any_of(meters_, is_unrecorded)) return tally_.delay(now);
  return meters_.empty() ? std::nullopt : std::optional(AttemptTally::interval);
}

std::optional<NetworkObserved> Recorder::take(Instant now, bool is_last) {
  const std::lock_guard lock(mutex_);
  for (Meter* meter : meters_) {
    if (is_last || meter->row_.count == 0 || std::exchange(meter->has_waited_, true))
      meter->settle();
  }
  if (tally_.empty()) return std::nullopt;
  return tally_.take(now);
}

Meter::Meter(Recorder& recorder, NetworkAttempts row, bool allowed)
    : recorder_(recorder), row_(std::move(row)) {
  row_.allowed = allowed;
  row_.count = 1;
  const std::lock_guard lock(recorder_.mutex_);
  if (recorder_.tally_.empty()) recorder_.on_news_();
  recorder_.meters_.insert(this);
}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only when memory has run out.
Meter::~Meter() {
  const std::lock_guard lock(recorder_.mutex_);
  settle();
  recorder_.meters_.erase(this);
}

void Meter::settle() {
  row_.sent_bytes = sent_bytes.exchange(0);
  row_.received_bytes = received_bytes.exchange(0);
  if (row_.count + row_.sent_bytes + row_.received_bytes > 0 || !row_.failure.empty())
    recorder_.gather(row_);
  row_.count = 0;
  row_.failure.clear();
}

void Meter::asked_for(const std::string& name, bool allowed, std::string failure) {
  const std::lock_guard lock(recorder_.mutex_);
  const bool is_the_same = (name.empty() || name == row_.name) && allowed == row_.allowed;
  if (row_.count == 0 && is_the_same && failure.empty()) return;
  if (row_.count == 0 && !is_the_same) {
    settle();
    row_.count = 1;
  }
  if (!name.empty()) row_.name = name;
  row_.allowed = allowed;
  row_.failure = std::move(failure);
  settle();
}

}  // namespace airlock::net
