add_library(airlock_protocol STATIC protocol/framing.cpp)
target_link_libraries(airlock_protocol PUBLIC airlock_precompiled)

# The protocol is compiled again, so that the host's options, such as sanitizers, stay out of the agent.
airlock_sources(agent_sources EXCEPT sudo/)
add_executable(airlock-guest ${agent_sources})
find_library(STATIC_ARCHIVE libarchive.a REQUIRED)
find_library(STATIC_ACL libacl.a REQUIRED)
target_link_libraries(airlock-guest
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads ${STATIC_ARCHIVE} ${STATIC_ACL})
target_precompile_headers(airlock-guest PRIVATE <nlohmann/json.hpp>)
# Also in a debug build, since guests are often emulated.
target_compile_options(airlock-guest PRIVATE -O2)
# The initramfs has no libraries, and its bytes stay in every guest's memory.
target_link_options(airlock-guest PRIVATE -static -s LINKER:--gc-sections)

# For images that have no sudo, whatever their C library.
add_executable(airlock-sudo sudo/main.cpp agent/account.cpp agent/posix.cpp agent/refusal.cpp)
target_link_libraries(airlock-sudo PRIVATE nlohmann_json::nlohmann_json)
target_link_options(airlock-sudo PRIVATE -static -s LINKER:--gc-sections)
