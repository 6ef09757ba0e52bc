airlock_library(airlock_cli
  api_client.cpp config_file.cpp doctor_command.cpp env_command.cpp options.cpp remote_command.cpp
  run_command.cpp serve_command.cpp server.cpp stop_signal.cpp temporary_server.cpp terminal.cpp)
target_link_libraries(airlock_cli PUBLIC airlock_http PRIVATE CLI11::CLI11 CURL::libcurl)

add_executable(airlock main.cpp)
target_link_libraries(airlock PRIVATE airlock_cli)
