add_library(airlock_protocol STATIC protocol/framing.cpp)
target_link_libraries(airlock_protocol PUBLIC nlohmann_json::nlohmann_json)
