set(fake_host_sources fake_append.cpp fake_guest.cpp fake_host.cpp)
add_library(airlock_fake_host STATIC ${fake_host_sources})
target_link_libraries(airlock_fake_host PUBLIC airlock_images)
target_precompile_headers(airlock_fake_host REUSE_FROM airlock_precompiled)

airlock_sources(simulation_sources EXCEPT ${fake_host_sources})
add_executable(airlock-simulation ${simulation_sources})
target_link_libraries(airlock-simulation PRIVATE airlock_cluster airlock_replay airlock_fake_host)
target_precompile_headers(airlock-simulation REUSE_FROM airlock_precompiled)
