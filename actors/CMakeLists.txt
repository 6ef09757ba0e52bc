airlock_library(airlock_actors
  core.cpp entities.cpp idempotent.cpp sandbox_requests.cpp session_requests.cpp
  snapshot_requests.cpp
  effects/capacity.cpp effects/idle_timers.cpp effects/offspring.cpp effects/sandbox_machine.cpp
  effects/shutdown.cpp effects/sweep.cpp
  rules/idle_rules.cpp rules/sandbox_status.cpp rules/transitions.cpp
  effects/runners.cpp effects/sandbox_runner.cpp effects/session_runner.cpp effects/warm_pool.cpp
  rules/operation_rules.cpp rules/sandbox_draft.cpp rules/sandbox_rules.cpp rules/session_rules.cpp)
target_link_libraries(airlock_actors PUBLIC airlock_images airlock_projections PRIVATE ${CAF_CORE})
