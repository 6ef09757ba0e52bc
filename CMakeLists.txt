cmake_minimum_required(VERSION 3.25)

if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  set(CMAKE_CXX_COMPILER clang++-19)
endif()
project(airlock VERSION 0.1.0 LANGUAGES CXX)

option(AIRLOCK_TESTS "Build the unit tests and benchmarks" OFF)
option(AIRLOCK_SANITIZE "Build the host's side with ASan, UBSan and coverage for fuzzing" OFF)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(events)
add_subdirectory(projections)
add_subdirectory(replay-tools)
add_subdirectory(guest)
add_subdirectory(storage)
add_subdirectory(vmm-adapter)
add_subdirectory(images)
add_subdirectory(network)
add_subdirectory(actors)
add_subdirectory(cluster)
add_subdirectory(http)
add_subdirectory(cli)

include(cmake/install.cmake)
include(cmake/package.cmake)

if(AIRLOCK_TESTS)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()
