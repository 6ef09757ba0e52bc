find_package(Catch2 2 REQUIRED)

add_library(airlock_test_main STATIC unit/main.cpp)
target_link_libraries(airlock_test_main PUBLIC Catch2::Catch2)
target_compile_options(airlock_test_main PRIVATE -O0)

add_executable(airlock-unit-tests
  unit/async_test.cpp unit/credentials_test.cpp unit/event_log_test.cpp unit/framing_test.cpp
  unit/guest_link_test.cpp unit/host_test.cpp unit/openapi_test.cpp unit/output_store_test.cpp
  unit/parsing_test.cpp unit/projections_test.cpp unit/sandbox_rules_test.cpp
  unit/session_rules_test.cpp unit/storage_test.cpp)
target_link_libraries(airlock-unit-tests PRIVATE airlock_cli airlock_test_main)
# Tests are run once for each build, so optimizing them costs more than it saves.
target_compile_options(airlock-unit-tests PRIVATE -O0)
target_precompile_headers(airlock-unit-tests
  PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp <catch2/catch.hpp>)

add_subdirectory(fuzz)
add_subdirectory(simulation)
