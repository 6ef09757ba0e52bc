airlock_library(airlock_images
  base_snapshot.cpp image_cache.cpp recipes.cpp stock_templates.cpp templates.cpp)
target_link_libraries(airlock_images PUBLIC airlock_vmm)

add_dependencies(airlock_images airlock-guest)
airlock_embed(airlock_images guest_agent ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/airlock-guest)
foreach(recipe disk initramfs kernel seed)
  airlock_embed(airlock_images ${recipe}_recipe ${CMAKE_CURRENT_SOURCE_DIR}/recipes/${recipe}.sh)
endforeach()
