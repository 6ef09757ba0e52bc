find_package(Catch2 REQUIRED)

add_library(airlock_test_main STATIC unit/main.cpp)
target_link_libraries(airlock_test_main PUBLIC Catch2::Catch2)
target_compile_options(airlock_test_main PRIVATE -O0)

# Tests are run once for each build, so optimizing them costs more than it saves. That keeps them
# from using the product's precompiled headers.
add_library(airlock_test_precompiled STATIC ${precompiled_source})
target_link_libraries(airlock_test_precompiled PUBLIC airlock_precompiled Catch2::Catch2)
target_compile_options(airlock_test_precompiled PRIVATE -O0)
target_precompile_headers(airlock_test_precompiled
  PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp ${PROJECT_SOURCE_DIR}/tests/support/catch.hpp)

function(airlock_catch_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE airlock_test_main)
  target_compile_options(${name} PRIVATE -O0)
  target_precompile_headers(${name} REUSE_FROM airlock_test_precompiled)
endfunction()

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS unit/*_test.cpp)
airlock_catch_test(airlock-unit-tests ${unit_tests})
target_link_libraries(airlock-unit-tests PRIVATE airlock_cli LibArchive::LibArchive)

add_subdirectory(contract)
add_subdirectory(fuzz)
add_subdirectory(simulation)
