airlock_library(airlock_http
  connection.cpp credentials.cpp listener.cpp route_pattern.cpp syntax.cpp target.cpp
  native/api.cpp native/call.cpp native/command_routes.cpp native/errors.cpp native/field.cpp
  native/operation_routes.cpp native/process_routes.cpp native/representations.cpp
  native/sandbox_routes.cpp native/service_routes.cpp native/session_stream.cpp
  native/idle_policy.cpp native/lifecycle_routes.cpp native/snapshot_routes.cpp
  native/template_routes.cpp)
target_link_libraries(airlock_http PUBLIC airlock_actors)
airlock_embed(airlock_http openapi_document ${CMAKE_CURRENT_SOURCE_DIR}/native/openapi.json)
