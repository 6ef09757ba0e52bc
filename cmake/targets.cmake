# The headers that nearly every host-side file needs are compiled once.
set(precompiled_source ${PROJECT_BINARY_DIR}/generated/precompiled.cpp)
file(CONFIGURE OUTPUT ${precompiled_source} CONTENT "")
add_library(airlock_precompiled STATIC ${precompiled_source})
target_link_libraries(airlock_precompiled
  PUBLIC Boost::headers nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
target_precompile_headers(airlock_precompiled PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp)

if(AIRLOCK_SANITIZE)
  # CAF 0.17 binds references to null while it spawns an actor. toolchain.cmake defines the casts.
  set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=null,float-cast-overflow
                 -fno-sanitize-recover=all)
  target_compile_options(airlock_precompiled PUBLIC ${sanitizers} -O1 -gline-tables-only)
  target_link_options(airlock_precompiled PUBLIC ${sanitizers})
elseif(AIRLOCK_SANITIZE_THREADS)
  # Unoptimized code builds much sooner, and keeps every access for TSan to see.
  target_compile_options(airlock_precompiled PUBLIC -fsanitize=thread -O0 -gline-tables-only)
  target_link_options(airlock_precompiled PUBLIC -fsanitize=thread)
endif()

# Sets `variable` to the C++ files in and below the current folder, but for those after EXCEPT.
function(airlock_sources variable)
  cmake_parse_arguments(given "" "" EXCEPT ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  foreach(pattern ${given_EXCEPT})
    list(FILTER sources EXCLUDE REGEX ^${pattern})
  endforeach()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

function(airlock_library name)
  airlock_sources(sources ${ARGN})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC airlock_precompiled)
  target_precompile_headers(${name} REUSE_FROM airlock_precompiled)
endfunction()

# Makes the bytes of `file` available to `target` as `std::string_view airlock::embedded::name()`.
function(airlock_embed target name file)
  set(source ${PROJECT_BINARY_DIR}/generated/embedded_${name}.cpp)
  add_custom_command(OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -D name=${name} -D file=${file} -D source=${source}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${file} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake VERBATIM)
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# Makes the files in and below `folder` that match the patterns after it available to `target` as
# `std::optional<std::string_view> airlock::embedded::name(std::string_view path)`.
function(airlock_embed_folder target name folder)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${folder} ${patterns})
  list(TRANSFORM files PREPEND ${folder}/ OUTPUT_VARIABLE paths)
  set(source ${PROJECT_BINARY_DIR}/generated/embedded_${name}.cpp)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed_folder.cmake)
  add_custom_command(OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -D name=${name} -D folder=${folder} -D "files=${files}"
            -D source=${source} -P ${script}
    DEPENDS ${paths} ${script} VERBATIM)
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
