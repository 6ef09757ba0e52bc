#pragma once

#include "base/crypto.hpp"
#include "events/log/event_log.hpp"
#include "events/log/log_keys.hpp"
#include "tests/simulation/world.hpp"
#include "tests/support/memory_store.hpp"

namespace airlock::simulation {

/// A store whose writes can fail, or be the server's last act, before or after they are synced.
class FlakyStore final : public KeyValueStore {
 public:
  explicit FlakyStore(Site& site) : site_(site) {}

  [[nodiscard]] std::optional<std::string> get(std::string_view key) const override {
    return synced.get(key);
  }

  [[nodiscard]] std::optional<std::optional<std::string>> get_from_memory(
      std::string_view key) const override {
    return site_.world.dice.one_in(2) ? std::make_optional(get(key)) : std::nullopt;
  }

  void scan(std::string_view prefix, std::string_view after, const Visitor& visit) const override {
    synced.scan(prefix, after, visit);
  }

  void write(const Changes& changes) override {
    fail_sometimes("a log write is lost");
    synced.write(changes);
    for (const auto& [key, value] : changes) {
      if (!value || !key.starts_with(log_key::records)) continue;
      const Record record = Record::from_stored(0, *value);
      site_.world.trace(site_.name + " logs", record.bytes);
      if (on_record) on_record(record);
    }
    fail_sometimes("a log write is stored but not answered");
  }

  testing::MemoryStore synced;
  bool crashed_in_write = false;
  std::function<void(const Record&)> on_record;

 private:
  void fail_sometimes(const char* fault) {
    if (!site_.world.strikes(fault)) return;
    crashed_in_write = site_.world.dice.one_in(4);
    throw Failure(Errc::service_unavailable, fault);
  }

  Site& site_;
};

}  // namespace airlock::simulation
