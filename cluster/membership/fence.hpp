#pragma once

#include "base/async.hpp"
#include "base/time.hpp"

namespace airlock::cluster {

/// Stops this node's VMs when its lease may have ended, even if the server is dead by then.
/// For the I/O thread only.
class Fence {
 public:
  virtual ~Fence() = default;

  /// A reading of a clock that is never set, and goes on while the host sleeps.
  [[nodiscard]] virtual Duration now() const = 0;

  /// Lets VMs run until now() reaches `deadline`, and resumes any that are frozen.
  virtual Task<void> allow_until(Duration deadline) = 0;

  /// Removes the deadline, and resumes any frozen VMs.
  virtual Task<void> lift() = 0;
};

}  // namespace airlock::cluster
