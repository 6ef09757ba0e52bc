airlock_library(airlock_cli EXCEPT main.cpp)
target_link_libraries(airlock_cli
  PUBLIC airlock_http PRIVATE CLI11::CLI11 CURL::libcurl LibArchive::LibArchive)

add_executable(airlock main.cpp)
target_link_libraries(airlock PRIVATE airlock_cli)
