#include "events/store/rocks_store.hpp"

#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/listener.h>
#include <rocksdb/table.h>
#include <rocksdb/write_batch.h>

#include "events/error.hpp"
#include "events/store/disk_reserve.hpp"

namespace airlock {
namespace {

void require_rocks(const rocksdb::Status& status, const std::string& action) {
  if (status.ok()) return;
  throw Failure(status.IsNoSpace() ? Errc::capacity_unavailable : Errc::service_unavailable,
                "cannot " + action + " the event log: " + status.ToString());
}

// RocksDB's own recovery waits for far more free space than one commit needs.
struct ManualRecovery final : rocksdb::EventListener {
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status /*error*/,
                            bool* automatic) override {
    *automatic = false;
  }
};

rocksdb::Options rocks_options() {
  rocksdb::Options options;
  options.listeners.push_back(std::make_shared<ManualRecovery>());
  options.allow_fallocate = false;
  options.create_if_missing = true;
  options.compression = rocksdb::kLZ4Compression;
  options.keep_log_file_num = 3;
  options.max_open_files = 512;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  // This bounds both the memory used and how much write-ahead file a start must replay.
  options.write_buffer_size = 8 * 1024 * 1024;
  // The default would silently drop acknowledged events that follow a damaged one.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;

  // Every append looks up keys that must not exist yet.
  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

class RocksStore final : public KeyValueStore {
 public:
  explicit RocksStore(const Path& folder) : reserve_(folder) {
    reserve_.adjust();
    rocksdb::DB* opened = nullptr;
    require_rocks(rocksdb::DB::Open(rocks_options(), folder, &opened), "open");
    database_.reset(opened);
  }

  [[nodiscard]] std::optional<std::string> get(std::string_view key) const override {
    std::string value;
    const rocksdb::Status status = database_->Get({}, key, &value);
    if (status.IsNotFound()) return std::nullopt;
    require_rocks(status, "read");
    return value;
  }

  void scan(std::string_view prefix, std::string_view after, const Visitor& visit) const override {
    std::string end(prefix);
    ++end.back();  // Prefixes end in an ASCII character.
    const rocksdb::Slice bound(end);
    rocksdb::ReadOptions options;
    options.iterate_upper_bound = &bound;

    const std::unique_ptr<rocksdb::Iterator> entry(database_->NewIterator(options));
    for (entry->Seek(std::string(prefix).append(after) + '\0'); entry->Valid(); entry->Next()) {
      if (!visit(entry->key().ToStringView().substr(prefix.size()),
                 entry->value().ToStringView())) {
        return;
      }
    }
    require_rocks(entry->status(), "read");
  }

  void write(const Changes& changes) override {
    rocksdb::WriteBatch batch;
    for (const auto& [key, value] : changes) {
      require_rocks(value ? batch.Put(key, *value) : batch.Delete(key), "write");
    }
    rocksdb::WriteOptions options;
    options.sync = true;
    reserve_.adjust();
    // After one failure RocksDB refuses all writes until it is told to resume.
    if (failed_) require_rocks(database_->Resume(), "write");
    const rocksdb::Status status = database_->Write(options, &batch);
    failed_ = !status.ok();
    require_rocks(status, "write");
  }

 private:
  DiskReserve reserve_;
  std::unique_ptr<rocksdb::DB> database_;
  bool failed_ = false;
};

}  // namespace

std::unique_ptr<KeyValueStore> open_rocks_store(const Path& folder) {
  make_folder(folder);
  return std::make_unique<RocksStore>(folder);
}

}  // namespace airlock
