#pragma once

#include "base/async.hpp"
#include "projections/views.hpp"

/// What the core needs of the rest of a cluster. For the I/O thread only.
namespace airlock {

class SandboxRegistry {
 public:
  struct Newcomer {
    std::string id;
    std::string tenant;
    std::string template_reference;
    std::string key_stream;  ///< Of its create's idempotency key, if that has one.
  };

  virtual ~SandboxRegistry() = default;

  [[nodiscard]] virtual const std::string& node_name() const = 0;

  /// Makes the sandbox known as this node's, and then runs `commit`, which stores its first events.
  /// Throws `service_unavailable` if it cannot, or if the key belongs to another node's sandbox.
  virtual Task<void> enrol(Newcomer newcomer, Task<void> commit) = 0;

  /// Its chain or its output has grown, or retention has removed it.
  virtual void note_change(const std::string& sandbox) = 0;
};

/// SandboxRegistry::enrol(), or on a single host `commit` alone.
inline Task<void> enrolled(SandboxRegistry* registry, SandboxRegistry::Newcomer newcomer,
                           Task<void> commit) {
  return registry != nullptr ? registry->enrol(std::move(newcomer), std::move(commit))
                             : std::move(commit);
}

class SharedQuotas {
 public:
  virtual ~SharedQuotas() = default;

  /// Call them as soon as the tenant's use of this node has been raised by that much, and lower it
  /// at once if they throw: `quota_exceeded` if all nodes together are now past the limit.
  virtual Task<void> confirm_sandboxes(std::string tenant, std::int64_t count) = 0;
  virtual Task<void> confirm_memory(std::string tenant, std::int64_t memory_mib) = 0;
};

}  // namespace airlock
