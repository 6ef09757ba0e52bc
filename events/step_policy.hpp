#pragma once

#include "base/json.hpp"

namespace airlock {

/// When a sandbox takes steps, and how many it keeps.
struct StepPolicy {
  static constexpr std::int64_t count_least = 12;
  static constexpr std::int64_t count_most = 500;

  bool follows_work = false;     ///< Each command, code cell and change of files ends a step.
  std::int64_t interval_ms = 0;  ///< Of periodic snapshots. 0: there are none.
  /// The budget for steps that are not pinned. What the current step needs is not counted.
  std::int64_t count_max = 200;
  std::int64_t mib_max = 4096;

  bool operator==(const StepPolicy&) const = default;
};
BOOST_DESCRIBE_STRUCT(StepPolicy, (), (follows_work, interval_ms, count_max, mib_max))

/// An empty field leaves that setting as it is.
struct StepChanges {
  std::optional<bool> follows_work;
  std::optional<std::int64_t> interval_ms;
  std::optional<std::int64_t> count_max;
  std::optional<std::int64_t> mib_max;

  [[nodiscard]] StepPolicy over(const StepPolicy& policy) const {
    return {follows_work.value_or(policy.follows_work), interval_ms.value_or(policy.interval_ms),
            count_max.value_or(policy.count_max), mib_max.value_or(policy.mib_max)};
  }
  bool operator==(const StepChanges&) const = default;
};
BOOST_DESCRIBE_STRUCT(StepChanges, (), (follows_work, interval_ms, count_max, mib_max))

}  // namespace airlock
