#pragma once

#include <chrono>
#include <list>
#include <nlohmann/json.hpp>
#include <string>

namespace airlock::guest {

/// The results of changes that must be made once, by the `once` of their calls, until the host has
/// recorded them. It keeps the latest 4,096, each for as long as an idempotency key lasts.
class ChangeResults {
 public:
  void remember(const std::string& once, const nlohmann::json& result);
  void forget(const std::string& once);
  /// Null if the change has not been made.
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
