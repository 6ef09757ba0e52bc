set(simulation_sources checks.cpp clients.cpp main.cpp simulation.cpp)
airlock_library(airlock_fake_host EXCEPT ${simulation_sources})
target_link_libraries(airlock_fake_host PUBLIC airlock_images)

add_executable(airlock-simulation ${simulation_sources})
target_link_libraries(airlock-simulation PRIVATE airlock_actors airlock_fake_host)
target_precompile_headers(airlock-simulation REUSE_FROM airlock_precompiled)
