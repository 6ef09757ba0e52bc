#pragma once

#include "cluster/membership/fence.hpp"
#include "tests/simulation/server.hpp"

namespace airlock::simulation {

/// The watchdog. It outlives the server, but not the power.
class FakeFence final : public cluster::Fence {
 public:
  explicit FakeFence(Computer& computer) : site_(computer.site), data_(computer.data) {}

  [[nodiscard]] Duration now() const override { return site_.now() - booted_at_; }

  Task<void> allow_until(Duration deadline) override {
    co_await blocking(site_.runtime->pool, [&] {
      site_.world.schedule(
          deadline - now(), [this] { set_frozen(true); }, deadline_ = std::make_shared<int>());
      set_frozen(deadline <= now());
    });
  }

  Task<void> lift() override {
    co_await blocking(site_.runtime->pool, [&] {
      deadline_.reset();
      set_frozen(false);
    });
  }

  /// The mark stays on the disk.
  void reboot() {
    booted_at_ = site_.now();
    deadline_.reset();
    site_.is_frozen = false;
  }

  std::function<void()> on_thaw;

 private:
  void set_frozen(bool is_frozen) {
    if (is_frozen) {
      replace_file(data_.fence_mark(), "");
    } else {
      remove_path(data_.fence_mark());
    }
    if (std::exchange(site_.is_frozen, is_frozen) == is_frozen) return;
    site_.world.note(is_frozen ? "the fence freezes a node" : "the fence thaws a node", site_.name);
    if (!is_frozen) on_thaw();
    site_.notify();
  }

  Site& site_;
  const DataDirectory& data_;
  Instant booted_at_ = site_.now();
  std::shared_ptr<void> deadline_;
};

}  // namespace airlock::simulation
