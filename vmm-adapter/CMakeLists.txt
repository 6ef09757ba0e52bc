airlock_library(airlock_vmm EXCEPT jail/helper/)
target_link_libraries(airlock_vmm PUBLIC airlock_events airlock_protocol airlock_storage)
target_link_libraries(airlock_vmm PRIVATE ${NFTNL} ${MNL})

add_library(airlock_private_memory MODULE jail/helper/private_memory.cpp)
set_target_properties(airlock_private_memory PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_options(airlock_private_memory PRIVATE -s -nostdlib++ LINKER:--as-needed)

# Static, because it starts once for every VM.
add_executable(airlock-jail jail/helper/enter.cpp jail/helper/reaper.cpp jail/helper/tap.cpp)
target_link_libraries(airlock-jail PRIVATE nlohmann_json::nlohmann_json)
target_link_options(airlock-jail PRIVATE -static -s LINKER:--gc-sections)
add_dependencies(airlock-jail airlock_private_memory)
airlock_embed(airlock-jail private_memory ${PROJECT_BINARY_DIR}/airlock_private_memory.so)

add_dependencies(airlock_vmm airlock-jail)
airlock_embed(airlock_vmm jail_helper ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/airlock-jail)
