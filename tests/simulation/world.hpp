#pragma once

#include <iostream>

#include "base/clock.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::simulation {

using namespace std::chrono_literals;

/// How often each fault has struck, each check has been made, and each rare thing has been seen.
using Tally = std::map<std::string, std::uint64_t, std::less<>>;

/// Time, chance and the verdict of one run. It outlives every server of that run.
class World {
 public:
  World(std::uint64_t seed, bool tracing) : dice(seed), tracing_(tracing) {}

  [[nodiscard]] Instant now() const { return now_; }

  /// The work is done outside any server, and only if `wanted` is still held by then.
  void schedule(Duration delay, std::function<void()> work, const std::shared_ptr<void>& wanted) {
    agenda_.emplace(now_ + delay, Appointment{std::move(work), wanted});
  }
  void schedule(Duration delay, std::function<void()> work) {
    schedule(delay, std::move(work), always_);
  }

  /// Moves on to the next scheduled work and does it. If none is due by `limit`, moves there.
  bool advance(Instant limit) {
    while (!agenda_.empty() && agenda_.begin()->first <= limit) {
      const auto due = agenda_.extract(agenda_.begin());
      if (due.mapped().wanted.expired()) continue;
      now_ = std::max(now_, due.key());
      due.mapped().work();
      return true;
    }
    now_ = std::max(now_, limit);
    return false;
  }

  template <class Value>
  Value pick(std::initializer_list<Value> values) {
    return std::data(values)[dice.below(values.size())];
  }

  /// Whether `fault` happens now.
  bool strikes(std::string_view fault) { return strikes(fault, fault_rarity); }
  bool strikes(std::string_view fault, std::size_t rarity) {
    if (rarity == 0 || !dice.one_in(rarity)) return false;
    count(fault);
    trace("FAULT", fault);
    return true;
  }

  void trace(std::string_view what, std::string_view detail = {}) const {
    if (!tracing_) return;
    std::cout << (now_ - testing::some_time).count() << ' ' << what << ' ' << detail << '\n';
  }

  /// Traces and counts.
  void note(std::string_view what, std::string_view detail = {}) {
    count(what);
    trace(what, detail);
  }

  /// Only the first violation counts, since the rest may follow from it.
  void require(bool holds, std::string_view check, std::string_view subject) {
    count(check);
    if (holds || violation) return;
    violation = std::string(check).append(": ").append(subject);
    trace("VIOLATION", *violation);
  }

  testing::Dice dice;
  std::size_t fault_rarity = 0;  ///< One in this many chances for a fault is taken. 0: none.
  std::optional<std::string> violation;
  Tally tally;

 private:
  struct Appointment {
    std::function<void()> work;
    std::weak_ptr<void> wanted;
  };

  void count(std::string_view what) {
    const auto found = tally.find(what);
    ++(found != tally.end() ? found : tally.emplace(what, 0).first)->second;
  }

  bool tracing_;
  Instant now_ = testing::some_time;
  std::shared_ptr<void> always_ = std::make_shared<int>();
  std::multimap<Instant, Appointment> agenda_;
};

/// One computer's place in the world. It outlives every server that runs there.
class Site final : public Clock {
 public:
  Site(World& outside, std::string its_name) : world(outside), name(std::move(its_name)) {}

  [[nodiscard]] Instant now() const override { return world.now(); }

  [[nodiscard]] Alarm after(Duration delay, std::function<void()> ring) override {
    const auto alarm = std::make_shared<std::function<void()>>(std::move(ring));
    const auto hand_over = [this, wanted = std::weak_ptr(alarm), life = life_] {
      if (life != life_) return;
      post(runtime->io, [wanted] {
        if (const auto held = wanted.lock()) (*held)();
      });
    };
    world.schedule(delay, hand_over, alarm);
    return Alarm(alarm);
  }

  void move_in(const Runtime& of_server, Condition& its_condition) {
    runtime = &of_server;
    changed = &its_condition;
  }

  void move_out() {
    ++life_;
    runtime = nullptr;
    changed = nullptr;
  }

  void notify() const {
    if (changed != nullptr) changed->notify();
  }

  World& world;
  std::string name;
  bool is_frozen = false;  ///< All of its VMs stand still.

  // These belong to the present server.
  const Runtime* runtime = nullptr;
  Condition* changed = nullptr;  ///< Notified when a VM or a link changes, or an answer comes.

 private:
  std::uint64_t life_ = 0;
};

}  // namespace airlock::simulation
