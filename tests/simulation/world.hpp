#pragma once

#include <iostream>

#include "events/support/clock.hpp"
#include "events/support/crypto.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/memory_store.hpp"

namespace airlock::simulation {

using namespace std::chrono_literals;

/// Time, chance and the verdict of one run. It outlives every server of that run.
class World final : public Clock {
 public:
  World(std::uint64_t seed, bool tracing) : dice(seed), tracing_(tracing) {}

  [[nodiscard]] Instant now() const override { return now_; }

  [[nodiscard]] Alarm after(Duration delay, std::function<void()> ring) override {
    const auto alarm = std::make_shared<std::function<void()>>(std::move(ring));
    alarms_.emplace(now_ + delay, alarm);
    return alarm;
  }

  /// Moves on to the next alarm and has it rung. If none is due by `limit`, moves there instead.
  bool advance(Instant limit) {
    while (!alarms_.empty() && alarms_.begin()->first <= limit) {
      const auto due = alarms_.extract(alarms_.begin());
      if (due.mapped().expired()) continue;
      now_ = std::max(now_, due.key());
      post(runtime->io, [alarm = due.mapped()] {
        if (const auto ring = alarm.lock()) (*ring)();
      });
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
  bool strikes(std::string_view fault) {
    if (fault_rarity == 0 || !dice.one_in(fault_rarity)) return false;
    trace("FAULT", fault);
    return true;
  }

  void trace(std::string_view what, std::string_view detail = {}) const {
    if (!tracing_) return;
    std::cout << (now_ - testing::some_time).count() << ' ' << what << ' ' << detail << '\n';
  }

  /// Only the first violation counts, since the rest may follow from it.
  void require(bool holds, std::string_view check, std::string_view subject) {
    if (holds || violation) return;
    violation = std::string(check).append(": ").append(subject);
    trace("VIOLATION", *violation);
  }

  testing::Dice dice;
  std::size_t fault_rarity = 0;  ///< One in this many chances for a fault is taken. 0: none.
  std::optional<std::string> violation;

  // These belong to the present server.
  const Runtime* runtime = nullptr;
  Condition* changed = nullptr;  ///< Notified when a VM or a link changes.

 private:
  bool tracing_;
  Instant now_ = testing::some_time;
  std::multimap<Instant, std::weak_ptr<std::function<void()>>> alarms_;
};

/// A store whose writes can fail, or be the server's last act, before or after they are synced.
class FlakyStore final : public KeyValueStore {
 public:
  explicit FlakyStore(World& world) : world_(world) {}

  [[nodiscard]] std::optional<std::string> get(std::string_view key) const override {
    return synced.get(key);
  }

  [[nodiscard]] std::optional<std::optional<std::string>> get_from_memory(
      std::string_view key) const override {
    return world_.dice.one_in(2) ? std::make_optional(get(key)) : std::nullopt;
  }

  void scan(std::string_view prefix, std::string_view after, const Visitor& visit) const override {
    synced.scan(prefix, after, visit);
  }

  void write(const Changes& changes) override {
    fail_sometimes("a log write is lost");
    synced.write(changes);
    for (const auto& [key, value] : changes) {
      if (key.starts_with("log/record/")) world_.trace("log", value->substr(sha256_bytes));
    }
    fail_sometimes("a log write is stored but not answered");
  }

  testing::MemoryStore synced;
  bool crashed_in_write = false;

 private:
  void fail_sometimes(const char* fault) {
    if (!world_.strikes(fault)) return;
    crashed_in_write = world_.dice.one_in(4);
    throw Failure(Errc::service_unavailable, fault);
  }

  World& world_;
};

}  // namespace airlock::simulation
