#pragma once

#include "actors/runners/cluster_seams.hpp"
#include "cluster/membership/membership.hpp"

namespace airlock::cluster {

/// Records new sandboxes as this node's, and pins the idempotency keys of their creates.
class Enrolment {
 public:
  Enrolment(Context& context, Membership& membership)
      : context_(context), membership_(membership), keys_(context.services.runtime.io) {}

  /// See SandboxRegistry::enrol().
  Task<void> enrol(SandboxRegistry::NewSandbox new_sandbox, Task<void> commit);

 private:
  Task<void> record(SandboxRegistry::NewSandbox new_sandbox);
  Task<void> clear_record_away(std::string sandbox) const;
  Task<std::vector<Guard>> guards_to_replace(Entry pin);
  Task<LeaseId> lease_for_pins();

  Context& context_;
  Membership& membership_;
  KeyedMutex keys_;
  LeaseId pin_lease_ = 0;
  Instant pin_lease_used_until_;
};

}  // namespace airlock::cluster
