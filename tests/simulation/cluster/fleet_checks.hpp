#pragma once

#include "tests/simulation/cluster/chronicle.hpp"

namespace airlock::simulation {

/// What must hold of the nodes together. Violations go to the world.
class FleetChecks {
 public:
  /// From now on it looks for a sandbox with two VMs whenever one starts or is thawed.
  FleetChecks(Fleet& fleet, const Chronicle& chronicle);

  /// For when faults have stopped, all nodes are back, and all has settled.
  void at_rest() const;
  void history() const;
  /// For when everything has been deleted.
  void no_files_are_stored() const;
  /// For when everything has been deleted, and retention has run.
  void nothing_is_left() const;

  [[nodiscard]] std::vector<std::string> chains_on(const FleetNode& node) const;

 private:
  void no_sandbox_runs_twice() const;
  void owners() const;

  Fleet& fleet_;
  World& world_;
  const Chronicle& chronicle_;
};

}  // namespace airlock::simulation
