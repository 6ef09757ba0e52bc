add_library(airlock_protocol STATIC protocol/framing.cpp)
target_link_libraries(airlock_protocol PUBLIC airlock_precompiled)

# The protocol is compiled again, so that the host's options, such as sanitizers, stay out of the agent.
airlock_sources(agent_sources EXCEPT sudo/)
add_executable(airlock-guest ${agent_sources})
target_link_libraries(airlock-guest PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
foreach(library archive acl bpf elf z zstd md)
  find_library(STATIC_${library} lib${library}.a REQUIRED)
  target_link_libraries(airlock-guest PRIVATE ${STATIC_${library}})
endforeach()
foreach(program record writes)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${program}.bpf.o)
  # -g gives the types that libbpf needs. Paths are left out, so that the agent is the same anywhere.
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_CXX_COMPILER} -x c -target bpf -mcpu=v3 -O2 -g -Wall -Werror -D__TARGET_ARCH_x86
            -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -I . -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
            -c guest/bpf/${program}.c -o ${object}
    DEPENDS bpf/${program}.c bpf/kernel.h bpf/messages.h
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
  airlock_embed(airlock-guest ${program}_bpf ${object})
endforeach()
target_precompile_headers(airlock-guest PRIVATE <nlohmann/json.hpp>)
# Also in a debug build, since guests are often emulated.
target_compile_options(airlock-guest PRIVATE -O2)
# The initramfs has no libraries, and its bytes stay in every guest's memory.
target_link_options(airlock-guest PRIVATE -static -s LINKER:--gc-sections)

# For images that have no sudo, whatever their C library.
add_executable(airlock-sudo sudo/main.cpp agent/account.cpp agent/posix.cpp agent/refusal.cpp)
target_link_libraries(airlock-sudo PRIVATE nlohmann_json::nlohmann_json)
target_link_options(airlock-sudo PRIVATE -static -s LINKER:--gc-sections)
