airlock_library(airlock_http)
target_link_libraries(airlock_http PUBLIC airlock_cluster ${BOOST_URL}
  PRIVATE OpenSSL::SSL ${PROMETHEUS_CORE} ZLIB::ZLIB)
foreach(part access backups core disk files fleets history network nodes pools record secrets sessions
    steps templates uploads volumes)
  airlock_embed(airlock_http openapi_${part} ${CMAKE_CURRENT_SOURCE_DIR}/native/openapi/${part}.json)
endforeach()

airlock_embed_folder(airlock_http console_file ${PROJECT_SOURCE_DIR}/console/web
  *.css *.html *.js *.svg)
airlock_embed_folder(airlock_http third_party_file ${PROJECT_SOURCE_DIR}/third_party *.css *.mjs)
