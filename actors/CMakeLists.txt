airlock_library(airlock_actors)
target_link_libraries(airlock_actors
  PUBLIC airlock_images airlock_network airlock_projections PRIVATE ${CAF_CORE})
airlock_embed(airlock_actors kept_shell_script ${CMAKE_CURRENT_SOURCE_DIR}/runners/kept_shell.sh)
