file(GLOB fuzzers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_fuzzer.cpp)
# Each target defines parsers().
set(CMAKE_UNITY_BUILD OFF)

if(NOT AIRLOCK_SANITIZE)
  # Every build compiles them, so that they cannot rot. scripts/sanitize links and runs them.
  add_library(airlock_fuzzers OBJECT driver.cpp inputs.cpp ${fuzzers})
  target_link_libraries(airlock_fuzzers PRIVATE airlock_test_precompiled)
  target_compile_options(airlock_fuzzers PRIVATE -O0)
  target_precompile_headers(airlock_fuzzers REUSE_FROM airlock_test_precompiled)
  return()
endif()

add_library(airlock_fuzz_driver OBJECT driver.cpp inputs.cpp)
target_link_libraries(airlock_fuzz_driver PUBLIC airlock_events)
target_precompile_headers(airlock_fuzz_driver REUSE_FROM airlock_precompiled)

foreach(source ${fuzzers})
  string(REPLACE _fuzzer.cpp "" name ${source})
  add_executable(airlock-fuzz-${name} ${source})
  target_link_libraries(airlock-fuzz-${name} PRIVATE airlock_fuzz_driver)
  target_precompile_headers(airlock-fuzz-${name} REUSE_FROM airlock_precompiled)
  target_link_options(airlock-fuzz-${name} PRIVATE -fsanitize=fuzzer)
  if(NOT name STREQUAL agent)
    target_link_libraries(airlock-fuzz-${name} PRIVATE airlock_cli)
  endif()
endforeach()

# The agent that guests run has no sanitizers and no coverage, so its code is compiled again.
file(GLOB_RECURSE agent_code CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/guest/agent/*.cpp ${PROJECT_SOURCE_DIR}/guest/files/*.cpp)
# wiping.cpp replaces `operator delete`, as ASan does. Only the agent's main loop needs it.
list(FILTER agent_code EXCLUDE REGEX "/(main|agent|wiping)[.]cpp$")
# These need the BPF programs. Built alone, they are left out of the link.
set(bpf_users ${agent_code})
list(FILTER bpf_users INCLUDE REGEX "/(bpf_object|recorder|write_trace|write_tracker|freezer|command|command_table)[.]cpp$")
set_source_files_properties(${bpf_users} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(airlock_fuzzed_agent STATIC ${agent_code})
set_target_properties(airlock_fuzzed_agent PROPERTIES UNITY_BUILD ON)
target_link_libraries(airlock_fuzzed_agent PUBLIC airlock_protocol PRIVATE LibArchive::LibArchive md)
target_precompile_headers(airlock_fuzzed_agent PRIVATE <nlohmann/json.hpp>)
target_link_libraries(airlock-fuzz-agent PRIVATE airlock_fuzzed_agent)
