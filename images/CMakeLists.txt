airlock_library(airlock_images)
target_link_libraries(airlock_images PUBLIC airlock_vmm PRIVATE LibArchive::LibArchive)

add_dependencies(airlock_images airlock-guest)
airlock_embed(airlock_images guest_agent ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/airlock-guest)
foreach(recipe apt disk initramfs interpreter kernel seed updates)
  airlock_embed(airlock_images ${recipe}_recipe ${CMAKE_CURRENT_SOURCE_DIR}/recipes/${recipe}.sh)
endforeach()

# Each is named in code_interpreter.cpp.
file(GLOB interpreter_sources CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/guest/interpreter/*.js ${PROJECT_SOURCE_DIR}/guest/interpreter/*.py)
foreach(file ${interpreter_sources})
  get_filename_component(name ${file} NAME_WE)
  string(REPLACE __ "" name ${name})
  airlock_embed(airlock_images interpreter_${name} ${file})
endforeach()
