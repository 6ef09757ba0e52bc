#pragma once

#include "base/usage.hpp"
#include "network/attempt_tally.hpp"

namespace airlock::net {

class Meter;

/// Keeps a guest's record and counters. Its data thread adds to them, and the control thread takes.
class Recorder {
 public:
  /// `on_news` is called, on any thread and with a lock held, when next_report() may be sooner.
  explicit Recorder(std::function<void()> on_news) : on_news_(std::move(on_news)) {}

  [[nodiscard]] bool has_room_to_allow(const std::string& host) const;
  /// Counts one attempt that carries no bytes.
  void add(NetworkAttempts attempt);
  void add(const InterceptedRequests& request);

  [[nodiscard]] Traffic traffic() const;
  /// How long to wait before take(). No value if there is nothing to wait for.
  [[nodiscard]] std::optional<Duration> next_report(Instant now) const;
  /// All that has been gathered, with the bytes of open connections. No value if that is nothing.
  std::optional<NetworkObserved> take(Instant now, bool is_last);

 private:
  friend Meter;

  void gather(const NetworkAttempts& attempts);

  std::function<void()> on_news_;
  mutable std::mutex mutex_;
  AttemptTally tally_;
  Traffic traffic_;
  std::set<Meter*> meters_;
};

/// Counts the bytes of one connection, and puts it into the record.
class Meter {
 public:
  /// The connection is recorded once it has its name, or has ended, or has gone long without one.
  Meter(Recorder& recorder, NetworkAttempts row, bool allowed = true);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter();

  /// Records that the guest has asked for `name`. An empty one leaves the name that was looked up.
  void asked_for(const std::string& name, bool allowed = true, std::string failure = {});

  std::atomic<std::uint64_t> sent_bytes = 0;
  std::atomic<std::uint64_t> received_bytes = 0;

 private:
  friend Recorder;

  /// Hands what is new to the recorder, whose lock is held.
  void settle();

  Recorder& recorder_;
  NetworkAttempts row_;  ///< Its `count` is 1 until the connection has been recorded.
  bool has_waited_ = false;
};

}  // namespace airlock::net
