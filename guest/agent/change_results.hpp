#pragma once

#include <chrono>
#include <list>
#include <nlohmann/json.hpp>
#include <string>

namespace airlock::guest {

/// Remembers the results of file changes by their protocol::Call::once, so that a retry does not
/// repeat the change. Keeps the latest 4,096, until the host has recorded them or for 24 hours.
class ChangeResults {
 public:
  void remember(const std::string& once, const nlohmann::json& result);
  void forget(const std::string& once);
  /// Returns the change's result, or null if none is remembered.
  const nlohmann::json* find(const std::string& once);

 private:
  struct Entry {
    std::string once;
    nlohmann::json result;
    std::chrono::system_clock::time_point made_at;  // No other clock runs through a suspend.
  };
  std::list<Entry> entries_;  // Oldest first.
};

}  // namespace airlock::guest
