#pragma once

#include <map>

#include "actors/runners/services.hpp"

namespace airlock {

/// Asks each sandbox to apply its idle policy when a stage falls due. Deadlines follow from the
/// state, so they survive a restart.
class IdleTimers {
 public:
  explicit IdleTimers(const Services& services) : services_(services) {}

  void observe(const Sandbox& sandbox);

 private:
  void set(const std::string& id, Duration delay);
  Task<void> ring(std::string id);

  const Services& services_;
  std::map<std::string, Alarm> alarms_;
};

}  // namespace airlock
