add_library(airlock_protocol STATIC protocol/framing.cpp)
target_link_libraries(airlock_protocol PUBLIC airlock_precompiled)

add_executable(airlock-guest
  agent/account.cpp
  agent/agent.cpp
  agent/boot.cpp
  agent/cgroups.cpp
  agent/command.cpp
  agent/command_input.cpp
  agent/command_output.cpp
  agent/command_table.cpp
  agent/devices.cpp
  agent/disk_sync.cpp
  agent/event_loop.cpp
  agent/identity.cpp
  agent/invocation.cpp
  agent/link.cpp
  agent/main.cpp
  agent/output_buffer.cpp
  agent/output_drain.cpp
  agent/posix.cpp
  agent/refusal.cpp
  agent/serial_port.cpp
  agent/spawn.cpp
  agent/usage.cpp
  agent/vsock_port.cpp
  # Compiled again here, so that the host's options, such as sanitizers, stay out of the agent.
  protocol/framing.cpp)
target_link_libraries(airlock-guest PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
target_precompile_headers(airlock-guest PRIVATE <nlohmann/json.hpp>)
# The initramfs has no libraries, and its bytes stay in every guest's memory.
target_link_options(airlock-guest PRIVATE -static -s LINKER:--gc-sections)
