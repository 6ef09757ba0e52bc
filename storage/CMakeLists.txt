airlock_library(airlock_storage)
target_link_libraries(airlock_storage PUBLIC airlock_events PRIVATE ${XXHASH})
