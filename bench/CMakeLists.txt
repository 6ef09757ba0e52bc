add_executable(airlock-floor floor.cpp)
target_link_libraries(airlock-floor PRIVATE airlock_vmm)
target_precompile_headers(airlock-floor REUSE_FROM airlock_precompiled)
