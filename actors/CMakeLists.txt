airlock_library(airlock_actors)
target_link_libraries(airlock_actors
  PUBLIC airlock_images airlock_network airlock_projections airlock_replay PRIVATE ${CAF_CORE})

add_dependencies(airlock_actors airlock-sudo)
airlock_embed(airlock_actors stand_in_sudo ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/airlock-sudo)
airlock_embed(airlock_actors preparation_script ${CMAKE_CURRENT_SOURCE_DIR}/builds/preparation.sh)
