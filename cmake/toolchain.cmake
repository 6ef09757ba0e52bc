if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "g++ 12 destroys temporaries in co_await expressions twice. Use clang++-19.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Files are compiled in batches, since instantiating the Asio and JSON templates is most of the work.
# So a target's private names must differ between its files.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several files at once")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Assertions stay on: going on after a broken invariant could damage stored data.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Werror -Wno-missing-field-initializers)
add_compile_definitions(_GLIBCXX_ASSERTIONS AIRLOCK_VERSION="${PROJECT_VERSION}")
# Asio keeps two spare coroutine frames, which seldom fit. jemalloc's cache has every size.
add_compile_definitions(BOOST_ASIO_DISABLE_AWAITABLE_FRAME_RECYCLING)
include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -ffile-prefix-map=${PROJECT_BINARY_DIR}=.)

# A package's files keep the dates of its own build, so Ninja takes an upgraded header for an old
# one. Every source therefore includes this empty file, which is touched after an upgrade.
set(system_stamp ${PROJECT_BINARY_DIR}/generated/system_stamp.hpp)
file(CONFIGURE OUTPUT ${system_stamp} CONTENT "")
add_custom_target(airlock_system_check
  COMMAND sh ${CMAKE_CURRENT_LIST_DIR}/note_upgrades.sh ${system_stamp} ${CMAKE_CXX_COMPILER}
          ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES}
  BYPRODUCTS ${system_stamp} COMMENT "Looking for system upgrades" VERBATIM)
add_library(airlock_system INTERFACE)
add_dependencies(airlock_system airlock_system_check)
target_compile_options(airlock_system INTERFACE "SHELL:-include \"${system_stamp}\"")
link_libraries(airlock_system)

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_link_options(-fuse-ld=lld)
  # Without a timestamp, ccache can reuse a precompiled header.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  # Asked for an integer, the JSON library casts a number such as 1e99 with no check. This defines
  # the result as the nearest integer of that type, which the sender could have written anyway.
  add_compile_options(-fno-strict-float-cast-overflow)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()
