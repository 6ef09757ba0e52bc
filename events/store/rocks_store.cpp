#include "events/store/rocks_store.hpp"

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/listener.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/checkpoint.h>
#include <rocksdb/write_batch.h>

#include "events/error.hpp"
#include "events/store/disk_reserve.hpp"
#include "events/store/read_cache.hpp"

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

  // Each flushed file spans all tables, so every compaction of them rewrites the whole first level.
  options.level0_file_num_compaction_trigger = 10;
  options.max_bytes_for_level_base = 32 * 1024 * 1024;
  options.target_file_size_base = 16 * 1024 * 1024;
  options.allow_concurrent_memtable_write = false;  // There is one writer.
  // Every append looks up keys that must not exist yet.
  options.memtable_prefix_bloom_size_ratio = 0.02;
  options.memtable_whole_key_filtering = true;
  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

template <class Interface>
class RocksReader : public Interface {
 public:
  [[nodiscard]] std::optional<std::string> get(std::string_view key) const override {
    std::string value;
    const rocksdb::Status status = database_->Get({}, key, &value);
    if (status.IsNotFound()) return std::nullopt;
    require_rocks(status, "read");
    return value;
  }

  void scan(std::string_view prefix, std::string_view after,
            const KeyValueStore::Visitor& visit) const override {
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

 protected:
  std::unique_ptr<rocksdb::DB> database_;
};

class RocksStore final : public RocksReader<KeyValueStore> {
 public:
  explicit RocksStore(const Path& folder) : reserve_(folder) {
    reserve_.adjust();
    rocksdb::DB* opened = nullptr;
    require_rocks(rocksdb::DB::Open(rocks_options(), folder, &opened), "open");
    database_.reset(opened);
  }

  [[nodiscard]] std::optional<std::string> get(std::string_view key) const override {
    return *cache_.get(key, [&] { return std::make_optional(RocksReader::get(key)); });
  }

  [[nodiscard]] std::optional<ReadCache::Value> get_from_memory(
      std::string_view key) const override {
    return cache_.get(key, [&]() -> std::optional<ReadCache::Value> {
      rocksdb::ReadOptions options;
      options.read_tier = rocksdb::kBlockCacheTier;
      std::string value;
      const rocksdb::Status status = database_->Get(options, key, &value);
      if (status.IsNotFound()) return std::make_optional<ReadCache::Value>();
      if (!status.ok()) return std::nullopt;
      return std::make_optional<ReadCache::Value>(std::move(value));
    });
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
    cache_.note_write(changes, status.ok());
    require_rocks(status, "write");
  }

  // The flush ends the write-ahead file. A compaction keeps only the newest value of a key.
  void purge(const std::vector<std::string>& keys) override {
    require_rocks(database_->Flush({}), "purge");
    rocksdb::CompactRangeOptions options;
    options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
    options.exclusive_manual_compaction = false;
    for (const rocksdb::Slice key : keys) {
      require_rocks(database_->CompactRange(options, &key, &key), "purge");
    }
  }

  void checkpoint(const std::string& folder) const override {
    rocksdb::Checkpoint* made = nullptr;
    require_rocks(rocksdb::Checkpoint::Create(database_.get(), &made), "back up");
    // Copying the write-ahead file is quicker than a flush, and commits wait meanwhile.
    require_rocks(std::unique_ptr<rocksdb::Checkpoint>(made)->CreateCheckpoint(folder, UINT64_MAX),
                  "back up");
  }

 private:
  DiskReserve reserve_;
  mutable ReadCache cache_;
  bool failed_ = false;
};

// Without one, a secondary instance needs a folder for its own diary.
struct SilentLogger final : rocksdb::Logger {
  using Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

rocksdb::Options follower_options() {
  rocksdb::Options options;
  options.info_log = std::make_shared<SilentLogger>();
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  // A secondary instance must hold every table open, since the writer may remove any of them.
  options.max_open_files = -1;
  options.max_file_opening_threads = 1;
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;

  // So that their indexes are read when they are needed, and take a bounded amount of memory.
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::NewLRUCache(16 * 1024 * 1024, 0);
  table.cache_index_and_filter_blocks = true;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

// RocksDB reads the list of tables and the write-ahead files one after the other, so a flush
// between the two would hide events. Every flush changes the names in the folder, so a view counts
// only if they stayed the same while it was taken.
class RocksFollower final : public RocksReader<StoreFollower> {
 public:
  explicit RocksFollower(Path folder) : folder_(std::move(folder)) { reopen(); }

  void catch_up() override {
    const auto is_unchanged = [this] { return list_folder(folder_) == names_; };
    if (!is_unchanged() || !database_->TryCatchUpWithPrimary().ok() || !is_unchanged()) reopen();
  }

  void write(const Changes& /*changes*/) override {
    throw Failure(Errc::failed_precondition, "the event log is open only for reading");
  }

 private:
  void reopen() {
    constexpr int attempts_max = 100;
    for (int attempts = 0; attempts < attempts_max; ++attempts) {
      database_.reset();
      names_ = list_folder(folder_);
      rocksdb::DB* opened = nullptr;
      const rocksdb::Status status =
          rocksdb::DB::OpenAsSecondary(follower_options(), folder_, "", &opened);
      database_.reset(opened);
      if (list_folder(folder_) == names_) return require_rocks(status, "open");
    }
    throw Failure(Errc::service_unavailable,
                  "the event log changes too fast to be read; try again");
  }

  Path folder_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<KeyValueStore> open_rocks_store(const Path& folder) {
  make_folder(folder);
  return std::make_unique<RocksStore>(folder);
}

std::unique_ptr<StoreFollower> follow_rocks_store(const Path& folder) {
  return std::make_unique<RocksFollower>(folder);
}

}  // namespace airlock
