#pragma once

#include "guest/agent/posix.hpp"

namespace airlock::guest {

/// systemd, for a template that boots it. It insists on being PID 1, so the agent goes on as a
/// child, and leaves PID 1 waiting to become systemd.
class Systemd {
 public:
  /// Forks if the template boots systemd and has it, and then returns only in the child. Call it
  /// before there is a second thread.
  Systemd();

  /// Call it once the guest has its name and its cgroups.
  void start();
  /// Call it when the boot's id has changed, under which the journal files its entries.
  void renew_journal() const;

 private:
  Descriptor starter_;
  bool is_used_ = false;
};

}  // namespace airlock::guest
