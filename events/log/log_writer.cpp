#include "events/log/log_writer.hpp"

namespace airlock {

void LogWriter::append(Events events, Callback<Done> done) {
  if (events.empty()) return done(Done{});
  std::unique_lock lock(mutex_);
  if (appends_.size() >= waiting_appends_max) {
    lock.unlock();
    return done(Error{Errc::service_unavailable, "the event log is overloaded; try again"});
  }
  appends_.push_back(std::move(events));
  callbacks_.push_back(std::move(done));
  if (!std::exchange(committing_, true)) post(executor_, [this] { commit_waiting(); });
}

void LogWriter::commit_waiting() {
  std::unique_lock lock(mutex_);
  const std::vector<Events> appends = std::exchange(appends_, {});
  const std::vector<Callback<Done>> callbacks = std::exchange(callbacks_, {});
  lock.unlock();

  std::vector<Result<Done>> results = log_.commit(appends);
  for (std::size_t index = 0; index < results.size(); ++index) {
    callbacks[index](std::move(results[index]));
  }

  lock.lock();
  committing_ = !appends_.empty();
  if (committing_) post(executor_, [this] { commit_waiting(); });
}

}  // namespace airlock
