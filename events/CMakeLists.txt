airlock_library(airlock_events)
target_link_libraries(airlock_events PUBLIC airlock_base PRIVATE RocksDB::rocksdb-shared ZLIB::ZLIB)
