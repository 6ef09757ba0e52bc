#pragma once

#include <mutex>
#include <vector>

#include "events/log/log_keys.hpp"

namespace airlock {

/// What a store has lately answered, absent keys included. Every commit reads what the one before
/// it wrote, and this spares it RocksDB's search. Any thread may use it.
class ReadCache {
 public:
  using Value = std::optional<std::string>;

  /// `read` asks the store, and may return nothing if it cannot tell.
  template <class Read>
  std::optional<Value> get(std::string_view key, Read read) {
    if (is_seldom_read(key)) return read();
    Slot& slot = slot_of(key);
    std::unique_lock lock(slot.mutex);
    if (slot.is_filled && slot.key == key) return std::make_optional(slot.value);
    const std::uint32_t writes = slot.writes;
    lock.unlock();
    std::optional<Value> value = read();
    lock.lock();
    // If a write came in between, the value that was read may be stale.
    if (value && slot.writes == writes) {
      slot.key = key;
      slot.keep(*value);
    }
    return value;
  }

  /// Call it after each write and before that is answered, even if it has failed.
  void note_write(const Changes& changes, bool succeeded) {
    for (const auto& [key, value] : changes) {
      if (is_seldom_read(key)) continue;
      Slot& slot = slot_of(key);
      const std::lock_guard lock(slot.mutex);
      ++slot.writes;
      if (slot.key != key) continue;
      slot.keep(value);
      slot.is_filled = slot.is_filled && succeeded;
    }
  }

 private:
  static constexpr std::size_t slot_count = 8192;
  static constexpr std::size_t value_bytes_max = 2048;  ///< A usual sandbox's state fits.

  struct Slot {
    void keep(const Value& latest) {
      is_filled = !latest || latest->size() <= value_bytes_max;
      if (is_filled) value = latest;
    }

    std::mutex mutex;
    std::uint32_t writes = 0;
    bool is_filled = false;
    std::string key;
    Value value;
  };

  static bool is_seldom_read(std::string_view key) {
    return key.starts_with(log_key::records) || key.starts_with(log_key::streams) ||
           key.starts_with(log_key::chains);
  }

  Slot& slot_of(std::string_view key) {
    return slots_[std::hash<std::string_view>()(key) % slot_count];
  }

  std::vector<Slot> slots_ = std::vector<Slot>(slot_count);
};

}  // namespace airlock
