#pragma once

#include "actors/entity/entities.hpp"
#include "actors/runners/services.hpp"
#include "service/core.hpp"

namespace airlock {

/// The seams of the core. All of it outlives the core.
struct CoreSurroundings {
  Runtime runtime;
  Executor log_executor;  ///< Commits block it, so it should have a thread of its own.
  ActorScheduling scheduling = ActorScheduling::on_io_thread;
  DataDirectory data;
  std::string secret;
  RandomSource random;
  HostProbe host_room;
  KeyValueStore& store;
  Vmm& vmm;
  Templates& templates;
};

}  // namespace airlock
