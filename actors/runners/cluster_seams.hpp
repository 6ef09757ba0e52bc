#pragma once

#include "base/async.hpp"
#include "projections/views.hpp"

/// What the core needs of the rest of a cluster. For the I/O thread only.
namespace airlock {

class SandboxRegistry {
 public:
  struct NewSandbox {
    std::string id;
    std::string tenant;
    std::string template_reference;
    std::string key_stream;  ///< The stream of its create's idempotency key, if any.
  };

  virtual ~SandboxRegistry() = default;

  [[nodiscard]] virtual const std::string& node_name() const = 0;

  /// Makes the sandbox known as this node's, and then runs `commit`, which stores its first events.
  /// Throws `service_unavailable` if it cannot, or if the key belongs to another node's sandbox.
  virtual Task<void> enrol(NewSandbox new_sandbox, Task<void> commit) = 0;

  /// Call it when the sandbox's chain or output has grown, or retention has removed it.
  virtual void note_change(const std::string& sandbox) = 0;
};

/// SandboxRegistry::enrol(), or on a single host `commit` alone.
inline Task<void> enrolled(SandboxRegistry* registry, SandboxRegistry::NewSandbox new_sandbox,
                           Task<void> commit) {
  return registry != nullptr ? registry->enrol(std::move(new_sandbox), std::move(commit))
                             : std::move(commit);
}

class SharedQuotas {
 public:
  virtual ~SharedQuotas() = default;

  /// Call these right after raising the tenant's use of this node by that much. They throw
  /// `quota_exceeded` if all nodes together are now past the limit; then lower it at once.
  virtual Task<void> confirm_sandboxes(std::string tenant, std::int64_t count) = 0;
  virtual Task<void> confirm_memory(std::string tenant, std::int64_t memory_mib) = 0;
};

}  // namespace airlock
