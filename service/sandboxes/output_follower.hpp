#pragma once

#include "events/output.hpp"
#include "service/sandboxes/session_requests.hpp"

namespace airlock {

class OutputReader;

/// Reads a started command's output from an offset, as it becomes durable, until the command ends.
/// SessionRequests::follow() makes one.
class OutputFollower {
 public:
  enum class Step {
    output,     ///< A page has been read.
    expired,    ///< Retention or a redaction has removed the rest, which is now skipped.
    caught_up,  ///< There is no more for now. Call wait().
    ended,      ///< All has been read, and the command has no process any more.
    revoked,
  };

  /// Without `is_live`, it stops at the output that `progress` counts.
  OutputFollower(const SessionRequests& sessions, Executor pool,
                 std::shared_ptr<OutputReader> reader, SessionProgress progress, bool is_live)
      : sessions_(sessions),
        pool_(std::move(pool)),
        reader_(std::move(reader)),
        progress_(std::move(progress)),
        is_live_(is_live) {}

  /// Never waits for the command. `take` gets the page on the pool, so it can encode it there.
  Task<Step> next(std::function<void(const OutputPage&)> take);

  /// Returns once next() has something other than `caught_up` to say. It can be cancelled.
  Task<void> wait();

  [[nodiscard]] const Session& session() const { return progress_.session; }
  [[nodiscard]] std::uint64_t offset() const;

 private:
  const SessionRequests& sessions_;
  Executor pool_;
  std::shared_ptr<OutputReader> reader_;
  SessionProgress progress_;
  bool is_live_;
  bool is_stale_ = false;
  std::uint64_t skipped_to_ = 0;
};

}  // namespace airlock
