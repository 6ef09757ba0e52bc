#pragma once

#include "actors/caller.hpp"
#include "actors/services.hpp"

namespace airlock {

/// What clients can learn about the past, also of deleted sandboxes. Refusals are thrown.
class HistoryRequests {
 public:
  explicit HistoryRequests(const Services& services) : services_(services) {}

  /// All events of the sandbox and of its sessions and operations, oldest first.
  Task<Page<Event>> events(Caller caller, std::string sandbox, PageRequest page) const;

 private:
  const Services& services_;
};

}  // namespace airlock
