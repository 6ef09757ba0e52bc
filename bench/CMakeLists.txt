add_executable(airlock-floor bare_qemu.cpp bare_vm.cpp floor.cpp jailed_vmm.cpp)
target_link_libraries(airlock-floor PRIVATE airlock_vmm)
target_precompile_headers(airlock-floor REUSE_FROM airlock_precompiled)

add_executable(airlock-history history.cpp)
target_link_libraries(airlock-history PRIVATE airlock_projections)
target_precompile_headers(airlock-history REUSE_FROM airlock_precompiled)

add_executable(airlock-scan scan.cpp)
target_link_libraries(airlock-scan PRIVATE airlock_events)
target_precompile_headers(airlock-scan REUSE_FROM airlock_precompiled)
