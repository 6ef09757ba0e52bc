airlock_library(airlock_actors)
target_link_libraries(airlock_actors
  PUBLIC airlock_images airlock_network airlock_projections PRIVATE ${CAF_CORE})
