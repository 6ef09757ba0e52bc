#pragma once

#include "actors/runners/pool/warm_pool.hpp"

namespace airlock {

struct WarmPool::Slot {
  /// Runs `task`, and cancels it if the state changes first.
  Task<std::optional<Error>> in_this_state(Task<void> task) {
    return error_from(
        either(std::move(task), changed.until([this, was = state] { return state != was; })));
  }

  /// Whether no create is relying on the VM.
  [[nodiscard]] bool is_spare() const {
    return state == SlotState::warming || state == SlotState::ready;
  }

  WarmVm vm;
  Condition changed;
  SlotState state = SlotState::warming;
};

}  // namespace airlock
