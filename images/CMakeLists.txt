airlock_library(airlock_images)
target_link_libraries(airlock_images PUBLIC airlock_vmm PRIVATE LibArchive::LibArchive)

add_dependencies(airlock_images airlock-guest)
airlock_embed(airlock_images guest_agent ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/airlock-guest)
foreach(recipe apt disk initramfs kernel python_layer root updates)
  airlock_embed(airlock_images ${recipe}_recipe ${CMAKE_CURRENT_SOURCE_DIR}/recipes/${recipe}.sh)
endforeach()

foreach(package builder interpreter)
  set(folder ${PROJECT_SOURCE_DIR}/guest/${package})
  set(archive ${CMAKE_CURRENT_BINARY_DIR}/${package}.tar)
  file(GLOB names CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.js ${folder}/*.py)
  list(TRANSFORM names PREPEND ${folder}/ OUTPUT_VARIABLE files)
  add_custom_command(OUTPUT ${archive}
    COMMAND tar --create --file=${archive} --mtime=@0 --owner=+0 --group=+0 --mode=644 ${names}
    DEPENDS ${files} WORKING_DIRECTORY ${folder} VERBATIM)
  airlock_embed(airlock_images ${package}_sources ${archive})
endforeach()
