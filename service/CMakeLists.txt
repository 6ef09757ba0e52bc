airlock_library(airlock_service)
target_link_libraries(airlock_service PUBLIC airlock_actors airlock_replay PRIVATE ${GIT2})

add_dependencies(airlock_service airlock-sudo)
airlock_embed(airlock_service stand_in_sudo ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/airlock-sudo)
airlock_embed(airlock_service preparation_script ${CMAKE_CURRENT_SOURCE_DIR}/templates/preparation.sh)
