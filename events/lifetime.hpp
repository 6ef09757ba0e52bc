#pragma once

#include "events/idle_policy.hpp"

namespace airlock {

/// Limits that hold however busy a sandbox is, unlike those of its idle policy.
struct Lifetime {
  std::optional<std::int64_t> timeout_ms;  ///< From the moment that it first runs.
  IdleAction action = IdleAction::remove;  ///< What the timeout does.
  /// How long it is kept once it is paused, suspended or stopped.
  std::optional<std::int64_t> retention_ms;
  /// It is deleted this long after its creation, in whatever state. Nothing puts that off.
  std::optional<std::int64_t> hard_ms;
};
BOOST_DESCRIBE_STRUCT(Lifetime, (), (timeout_ms, action, retention_ms, hard_ms))

/// A sandbox with a timeout gets that again when it wakes, but no less than this.
inline constexpr Duration timeout_after_wake_min = std::chrono::minutes(5);

struct Deadline {
  Instant at;
  IdleAction action{};
  bool is_retention = false;  ///< Otherwise it is the timeout's.
};
BOOST_DESCRIBE_STRUCT(Deadline, (), (at, action, is_retention))

struct TimeoutSet {
  static constexpr std::string_view type = "sandbox.timeout_set";
  std::int64_t timeout_ms = 0;  ///< From the event's time.
};
BOOST_DESCRIBE_STRUCT(TimeoutSet, (), (timeout_ms))

struct RetentionSet {
  static constexpr std::string_view type = "sandbox.retention_set";
  std::optional<std::int64_t> retention_ms;
};
BOOST_DESCRIBE_STRUCT(RetentionSet, (), (retention_ms))

}  // namespace airlock
