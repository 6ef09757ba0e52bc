airlock_library(airlock_network)
target_link_libraries(airlock_network
  PUBLIC airlock_vmm OpenSSL::SSL PRIVATE ZLIB::ZLIB ${CARES} ${NGHTTP2})
