#pragma once

#include <mutex>

#include "base/async.hpp"
#include "events/log/event_log.hpp"

namespace airlock {

/// The log's one writer. It commits all that is waiting as one batch.
class LogWriter {
 public:
  static constexpr std::size_t waiting_appends_max = 16384;

  /// Commits run on `executor`, which may block and should have nothing else to do.
  LogWriter(EventLog& log, Executor executor) : log_(log), executor_(std::move(executor)) {}

  /// Any thread may call this. `done` runs after the sync, on the writer's thread, and must not
  /// block. It gets the errors of EventLog::commit(), or `service_unavailable` if too much waits.
  void append(Events events, Callback<Done> done);

 private:
  void commit_waiting();

  EventLog& log_;
  Executor executor_;
  std::mutex mutex_;
  std::vector<Events> appends_;
  std::vector<Callback<Done>> callbacks_;
  bool committing_ = false;
};

}  // namespace airlock
