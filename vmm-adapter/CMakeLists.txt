airlock_library(airlock_vmm
  folder_vmm.cpp guest.cpp guest_link.cpp host.cpp last_words.cpp link_inbox.cpp machine_folder.cpp
  memory_image.cpp process.cpp select.cpp unix_socket.cpp vmm.cpp
  qemu/command_line.cpp qemu/qemu_machine.cpp qemu/qemu_vmm.cpp qemu/qmp.cpp)
target_link_libraries(airlock_vmm PUBLIC airlock_events airlock_protocol)
