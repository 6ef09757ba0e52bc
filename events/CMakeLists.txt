airlock_library(airlock_events
  error.cpp ids.cpp operation.cpp sandbox.cpp session.cpp time.cpp
  store/data_directory.cpp store/disk_reserve.cpp
  store/event_log.cpp store/key_value.cpp store/log_writer.cpp
  store/output_reader.cpp store/output_segment.cpp store/output_writer.cpp store/rocks_store.cpp
  store/secret_store.cpp
  support/async.cpp support/clock.cpp support/crypto.cpp support/files.cpp
  support/threads.cpp support/untrusted_json.cpp)
target_link_libraries(airlock_events PRIVATE OpenSSL::Crypto RocksDB::rocksdb-shared ZLIB::ZLIB)
