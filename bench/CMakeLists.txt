function(airlock_bench_program name library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ${library})
  target_precompile_headers(${name} REUSE_FROM airlock_precompiled)
endfunction()

airlock_bench_program(airlock-floor airlock_vmm bare_qemu.cpp changed_runs.cpp bare_vm.cpp floor.cpp jailed_vmm.cpp)
airlock_bench_program(airlock-history airlock_projections history.cpp life.cpp)
airlock_bench_program(airlock-log-rate airlock_projections life.cpp log_rate.cpp)
airlock_bench_program(airlock-scan airlock_events scan.cpp)
airlock_bench_program(airlock-fake-server airlock_cli
  fake/instant_guest.cpp fake/instant_host.cpp fake/main.cpp)
airlock_bench_program(airlock-load "airlock_events;CLI11::CLI11"
  load/client.cpp load/lives.cpp load/main.cpp)
