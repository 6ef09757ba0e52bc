airlock_library(airlock_cluster)
target_link_libraries(airlock_cluster PUBLIC airlock_service PRIVATE CURL::libcurl)
