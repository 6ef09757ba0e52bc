airlock_library(airlock_base)
target_link_libraries(airlock_base PRIVATE OpenSSL::Crypto ZLIB::ZLIB)
target_link_libraries(airlock_base PRIVATE CURL::libcurl)
