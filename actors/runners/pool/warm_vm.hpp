#pragma once

#include "actors/runners/capacity/capacity.hpp"
#include "actors/runners/pool/warm_pool_settings.hpp"

namespace airlock {

/// A VM that is made before its sandbox is. It has the sandbox's id, identity and folder from the
/// start, so nothing of it has to change when the sandbox comes.
///
/// The log knows nothing of it until then. A mark in `pool/` is made first, by which the next
/// server finds the folder.
struct WarmVm {
  /// Starts the VM, warms it with some throw-away commands, and leaves it paused.
  Task<void> prepare(const Services& services);
  /// Leaves the guest running and linked, with the right time for every later request.
  Task<void> wake(const Services& services);
  /// Ends the VM, and removes its folder and its mark.
  Task<void> remove(const Services& services);

  PoolKey kind;
  std::string sandbox;
  std::string incarnation;
  std::shared_ptr<Machine> machine;
  std::shared_ptr<Guest> guest;
  std::optional<EgressSockets> gate;
  Capacity::Lease lease;  ///< Taken for the tenant to whom it is offered.
};

/// Removes the marks in `pool/` of VMs that sandboxes have taken over.
Task<void> remove_warm_marks(const Services& services, std::vector<std::string> sandboxes);

/// Removes the VMs that an earlier server made for sandboxes that never came.
Task<void> remove_unclaimed_vms(const Services& services);

}  // namespace airlock
