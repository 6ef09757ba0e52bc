#pragma once

#include <algorithm>

#include "base/json.hpp"

namespace airlock {

/// Any use of a sandbox is access; starting a command is also `command`.
BOOST_DEFINE_ENUM_CLASS(Activity, access, command)

/// In order of severity.
BOOST_DEFINE_ENUM_CLASS(IdleAction, none, pause, suspend, stop, remove)

struct IdleStage {
  Activity without{};
  std::int64_t after_ms = 0;
  IdleAction action{};
  bool spares_busy = false;  ///< The time also counts from when the guest was last at work.

  bool operator==(const IdleStage&) const = default;
};
BOOST_DESCRIBE_STRUCT(IdleStage, (), (without, after_ms, action, spares_busy))

struct IdlePolicy {
  std::vector<Activity> wake_on;
  std::vector<IdleStage> stages;

  static IdlePolicy standard() {
    return {.stages = {{Activity::access, Duration(std::chrono::hours(6)).count(),
                        IdleAction::suspend, true}}};
  }

  [[nodiscard]] bool spares_busy() const {
    return std::ranges::any_of(stages, &IdleStage::spares_busy);
  }

  /// The stage of a policy that is a plain idle timeout. Null for any other.
  [[nodiscard]] const IdleStage* plain_timeout() const {
    if (stages.size() != 1 || stages[0].without != Activity::access) return nullptr;
    const IdleAction action = stages[0].action;
    return action == IdleAction::suspend || action == IdleAction::remove ? stages.data() : nullptr;
  }
};
BOOST_DESCRIBE_STRUCT(IdlePolicy, (), (wake_on, stages))

}  // namespace airlock
