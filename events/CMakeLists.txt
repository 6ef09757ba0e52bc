airlock_library(airlock_events)
target_link_libraries(airlock_events PRIVATE OpenSSL::Crypto RocksDB::rocksdb-shared ZLIB::ZLIB)
