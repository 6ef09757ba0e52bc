add_executable(airlock-simulation
  checks.cpp clients.cpp fake_guest.cpp fake_host.cpp main.cpp simulation.cpp)
target_link_libraries(airlock-simulation PRIVATE airlock_actors)
target_precompile_headers(airlock-simulation REUSE_FROM airlock_precompiled)
