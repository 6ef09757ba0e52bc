airlock_library(airlock_images)
target_link_libraries(airlock_images PUBLIC airlock_vmm PRIVATE LibArchive::LibArchive)

add_dependencies(airlock_images airlock-guest)
airlock_embed(airlock_images guest_agent ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/airlock-guest)
foreach(recipe disk initramfs kernel seed)
  airlock_embed(airlock_images ${recipe}_recipe ${CMAKE_CURRENT_SOURCE_DIR}/recipes/${recipe}.sh)
endforeach()
