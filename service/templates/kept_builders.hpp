#pragma once

#include <set>

#include "service/templates/build_sandbox.hpp"

namespace airlock {

struct RunningBuild;

/// The sandboxes in which BuildKit runs. Each serves one tenant, and one build at a time. Between
/// builds it is stopped, and its disk is the tenant's cache of steps, until a day has passed.
class KeptBuilders {
 public:
  explicit KeptBuilders(const RequestContext& context) : context_(context) {}

  /// Stops those that the last server left running, and deletes all other sandboxes of builds.
  Task<void> recover(Duration timeout);

  /// Runs `work` in a builder that has the build's network and secrets, and that much memory.
  Task<void> use(const RunningBuild& build, MachineSize size,
                 std::function<Task<void>(BuildSandbox&)> work);

  /// Deletes those of the tenant's that no build uses.
  Task<void> clear(std::string tenant);

 private:
  /// Returns the idle one that fits and was used last, and deletes those that are too many. It
  /// marks the `name` of that one as in use, or else that of the one that is `wanted`.
  Task<std::optional<Sandbox>> claim(const RunningBuild& build, const SandboxSpec& wanted,
                                     std::string& name);

  RequestContext context_;
  std::set<std::string> in_use_;  ///< By name.
};

}  // namespace airlock
