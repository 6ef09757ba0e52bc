#pragma once

#include "base/error.hpp"
#include "events/log/key_value.hpp"

namespace airlock::testing {

/// A store for one thread, whose writes can be made to fail.
class MemoryStore final : public KeyValueStore {
 public:
  [[nodiscard]] std::optional<std::string> get(std::string_view key) const override {
    const auto found = entries.find(key);
    return found == entries.end() ? std::nullopt : std::optional(found->second);
  }

  void scan(std::string_view prefix, std::string_view after, const Visitor& visit) const override {
    // By key and not by iterator, since a visitor may write.
    for (std::string key = std::string(prefix).append(after);;) {
      const auto next = entries.upper_bound(key);
      if (next == entries.end() || !next->first.starts_with(prefix)) return;
      key = next->first;
      if (!visit(std::string_view(key).substr(prefix.size()), std::string(next->second))) return;
    }
  }

  void write(const Changes& changes) override {
    if (before_write) before_write();
    ++writes;
    for (const auto& [key, value] : changes) {
      if (value) {
        entries[key] = *value;
      } else {
        entries.erase(key);
      }
    }
  }

  std::map<std::string, std::string, std::less<>> entries;
  std::function<void()> before_write;
  int writes = 0;
};

}  // namespace airlock::testing
