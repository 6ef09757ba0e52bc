#pragma once

#include "tests/simulation/cluster/chronicle.hpp"

namespace airlock::simulation {

/// What befalls a cluster, and what its operator does to it.
class Upsets {
 public:
  /// By then every upset has ended, but for drains and nodes that are off.
  static constexpr Duration length_max = 150s;

  Upsets(Fleet& fleet, Chronicle& chronicle)
      : fleet_(fleet), world_(fleet.world), chronicle_(chronicle) {}

  void cause_one();

  void set_draining(const FleetNode& node, bool is_draining);
  /// Unless takeover is automatic, the operator first makes sure that the node is off.
  void forget(FleetNode& node);

 private:
  using Order = std::function<Task<void>(cluster::Node&)>;

  Duration some_time() { return world_.pick<Duration>({100ms, 3s, 15s, 45s, length_max}); }
  void give(FleetNode* node, Order order);
  void move_a_sandbox(FleetNode& from);
  void keep_off(FleetNode& node, Duration time);
  void lose(FleetNode& node);
  void forget_until_it_joins(FleetNode& node);
  void stop_a_server(FleetNode& node);
  void break_a_connection(const FleetNode& node);

  Fleet& fleet_;
  World& world_;
  Chronicle& chronicle_;
  bool is_replacing_a_disk_ = false;
};

}  // namespace airlock::simulation
