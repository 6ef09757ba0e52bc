#pragma once

#include "service/sandboxes/sandbox_requests.hpp"

/// What a child of a fork, or a sandbox from a snapshot, takes from its source and its request.
namespace airlock {

/// Gives the fork and its children their ids.
OperationQueued plan_fork(const Services& services, const std::string& parent,
                          const OperationRequest& asked);

/// Throws unless the children's own settings go together with those that they inherit.
Task<void> require_fitting_children(const Services& services, Sandbox parent,
                                    const OperationRequest& asked);

Task<void> keep_settings_of(const Services& services, Snapshot source, const CreateOptions& options,
                            SandboxSpec& spec);

}  // namespace airlock
