airlock_library(airlock_cli EXCEPT main.cpp)
# `airlock cp` packs and unpacks with the agent's code.
file(GLOB tar_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/guest/files/*.cpp)
target_sources(airlock_cli PRIVATE ${tar_sources})
target_link_libraries(airlock_cli
  PUBLIC airlock_server PRIVATE CLI11::CLI11 CURL::libcurl LibArchive::LibArchive)
# It takes a fifth off the server's CPU time, and gives back what a burst has used.
if(NOT AIRLOCK_SANITIZE AND NOT AIRLOCK_SANITIZE_THREADS)
  target_link_libraries(airlock_cli PUBLIC ${JEMALLOC})
endif()

add_executable(airlock main.cpp)
target_link_libraries(airlock PRIVATE airlock_cli)
