#pragma once

#include "tests/simulation/fake_guest.hpp"

namespace airlock::simulation {

/// One link to a simulated guest.
struct Wire {
  Site& site;
  GuestHistory& history;
  std::shared_ptr<Vm> vm;
  std::uint64_t number;
  GuestHistory::Files& files;

  [[nodiscard]] bool is_open() const { return vm->alive && vm->link == number; }

  void cut() const {
    if (is_open()) ++vm->link;
    site.notify();
  }

  /// One frame's way, on which the link can be lost.
  [[nodiscard]] Task<void> travel(Duration delay = 1ms) const {
    bool arrived = false;
    const Alarm alarm = site.after(delay, [&] {
      arrived = true;
      site.notify();
    });
    if (site.world.strikes("a link is cut")) cut();
    co_await site.changed->until([&] { return (arrived && !site.is_frozen) || !is_open(); });
    if (!is_open()) throw Failure(Errc::link_lost, "the link is closed");
  }
};

}  // namespace airlock::simulation
