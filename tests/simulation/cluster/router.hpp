#pragma once

#include "tests/simulation/clients.hpp"
#include "tests/simulation/cluster/chronicle.hpp"

namespace airlock::simulation {

/// Takes each request in at any node, and passes it on as the HTTP gateway does.
class Router final : public Front {
 public:
  Router(Fleet& fleet, const Chronicle& chronicle) : fleet_(fleet), chronicle_(chronicle) {}

  void call(Route route, Work work) override;
  [[nodiscard]] std::vector<const Views*> views() const override;

 private:
  struct Passage {
    Route route;
    Work work;
    int hops = 0;
  };

  Task<void> receive(FleetNode& node, Passage passage);
  Task<cluster::Node::OwnerLocation> location_for(cluster::Node& node, Passage passage);
  Task<void> serve(const Core& core, Passage passage);
  Task<void> follow(FleetNode& node, std::string sandbox, Passage passage);
  void pass_on(const FleetNode& from, FleetNode& to, Passage passage);

  Fleet& fleet_;
  const Chronicle& chronicle_;
};

}  // namespace airlock::simulation
