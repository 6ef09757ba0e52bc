#include "events/log/rocks_store.hpp"

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/listener.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/checkpoint.h>
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <cassert>

#include "base/descriptor_limit.hpp"
#include "base/error.hpp"
#include "events/log/disk_reserve.hpp"
#include "events/log/read_cache.hpp"

namespace airlock {
namespace {

constexpr const char* damaged_log_reason = "log_damaged";

bool shows_damage(const rocksdb::Status& status) {
  return status.IsCorruption() || status.IsPathNotFound() || status.IsNotFound();
}

void require_rocks(const rocksdb::Status& status, const std::string& action) {
  if (status.ok()) return;
  if (status.IsCorruption()) throw damaged_log(status.ToString());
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

// RocksDB's own info log needs a folder, and where assertions are on, as in Debian's build, it
// aborts the process at the first line after one that it could not write.
struct SilentLogger final : rocksdb::Logger {
  using Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

// Ids and positions grow with time, so a table's next key goes close to its last. RocksDB starts
// its search there for the keys of one prefix: two names, and two bytes that tell ids' kinds apart.
struct TablePrefix final : rocksdb::SliceTransform {
  [[nodiscard]] const char* Name() const override { return "airlock.TablePrefix"; }
  [[nodiscard]] bool InDomain(const rocksdb::Slice& /*key*/) const override { return true; }
  [[nodiscard]] rocksdb::Slice Transform(const rocksdb::Slice& key) const override {
    const std::string_view text = key.ToStringView();
    const std::size_t slash = text.find('/', text.find('/') + 1);
    return text.substr(0, slash == std::string_view::npos ? slash : slash + 3);
  }
};

rocksdb::Options rocks_options() {
  rocksdb::Options options;
  options.info_log = std::make_shared<SilentLogger>();
  options.listeners.push_back(std::make_shared<ManualRecovery>());
  options.allow_fallocate = false;
  options.create_if_missing = true;
  options.compression = rocksdb::kLZ4Compression;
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
  options.memtable_insert_with_hint_prefix_extractor = std::make_shared<TablePrefix>();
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
    assert(isascii(end.back()));
    ++end.back();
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
  RocksStore(const Path& folder, WriteListener listener)
      : folder_(folder), listener_(std::move(listener)), reserve_(folder) {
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
    try {
      reserve_.adjust();
      // After one failure RocksDB refuses all writes until it is told to resume.
      if (failed_) require_rocks(database_->Resume(), "write");
      const rocksdb::Status status = database_->Write(options, &batch);
      failed_ = !status.ok();
      cache_.note_write(changes, status.ok());
      require_rocks(status, "write");
    } catch (const Failure& failure) {
      report(failure.error());
      throw;
    }
    if (listener_.on_stored) listener_.on_stored(changes);
  }

  // The flush ends the write-ahead file. A compaction keeps only the newest value of a key.
  void purge(const std::vector<std::string>& keys) override {
    require_rocks(database_->Flush({}), "purge");
    for (const rocksdb::Slice key : keys) compact(&key);
  }

  void purge_all() override {
    require_rocks(database_->Flush({}), "purge");
    compact(nullptr);
  }

  void checkpoint(const std::string& folder) const override {
    rocksdb::Checkpoint* made = nullptr;
    require_rocks(rocksdb::Checkpoint::Create(database_.get(), &made), "back up");
    // Copying the write-ahead file is quicker than a flush, and commits wait meanwhile.
    require_rocks(std::unique_ptr<rocksdb::Checkpoint>(made)->CreateCheckpoint(folder, UINT64_MAX),
                  "back up");
  }

 private:
  /// Compacts the files that hold `key`, or all files if it is null.
  void compact(const rocksdb::Slice* key) {
    rocksdb::CompactRangeOptions options;
    options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
    options.exclusive_manual_compaction = false;
    require_rocks(database_->CompactRange(options, key, key), "purge");
  }

  void report(Error error) const {
    if (!listener_.on_failure) return;
    // A full disk can also show as the failure of what an earlier write had left half done.
    const Result<std::int64_t> free_mib = attempt([this] { return free_disk_mib(folder_); });
    if (free_mib.error() == nullptr && std::get<std::int64_t>(free_mib) < disk_floor_mib) {
      error.code = Errc::capacity_unavailable;
    }
    listener_.on_failure(error);
  }

  Path folder_;
  WriteListener listener_;
  DiskReserve reserve_;
  mutable ReadCache cache_;
  bool failed_ = false;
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
  explicit RocksFollower(Path folder) : folder_(std::move(folder)) {
    raise_descriptor_limit();  // It holds every table open.
    reopen();
  }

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

class RocksInspector final : public RocksReader<KeyValueStore> {
 public:
  RocksInspector(const Path& folder, const rocksdb::Options& options) {
    rocksdb::DB* opened = nullptr;
    status_ = rocksdb::DB::OpenForReadOnly(options, folder, &opened);
    database_.reset(opened);
  }

  void write(const Changes& /*changes*/) override {
    throw Failure(Errc::failed_precondition, "the event log is open only for reading");
  }

  /// The result of opening the database. Nothing else may be called unless it is ok.
  [[nodiscard]] const rocksdb::Status& status() const { return status_; }
  [[nodiscard]] rocksdb::DB& database() const { return *database_; }

 private:
  rocksdb::Status status_;
};

rocksdb::Options inspection_options() {
  rocksdb::Options options = rocks_options();
  options.create_if_missing = false;
  return options;
}

rocksdb::Options lenient_options() {
  rocksdb::Options options = inspection_options();
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kSkipAnyCorruptedRecords;
  return options;
}

bool is_table_file(const std::string& name) { return name.ends_with(".sst"); }
bool is_write_ahead_file(const std::string& name) { return name.ends_with(".log"); }
bool is_manifest_file(const std::string& name) { return name.starts_with("MANIFEST-"); }

std::string describe_files(const Path& folder, bool (*is_wanted)(const std::string&),
                           const char* pattern) {
  std::string paths;
  for (const std::string& name : list_folder(folder)) {
    if (is_wanted(name)) paths += (paths.empty() ? "" : " or ") + (folder / name).string();
  }
  return paths.empty() ? (folder / pattern).string() : paths;
}

// A manifest that has been cut short looks like one from before a flush, but then the write-ahead
// files do not go on where it ends.
bool has_forgotten_a_table(const Path& folder, rocksdb::DB& database) {
  std::vector<rocksdb::LiveFileMetaData> listed;
  database.GetLiveFilesMetaData(&listed);
  if (std::ranges::count_if(list_folder(folder), is_table_file) <= std::ssize(listed)) return false;
  rocksdb::VectorLogPtr write_ahead;
  require_rocks(database.GetSortedWalFiles(write_ahead), "open");
  if (write_ahead.empty()) return false;
  rocksdb::Options tables_alone = inspection_options();
  tables_alone.wal_dir = folder.parent_path();
  const RocksInspector flushed(folder, tables_alone);
  require_rocks(flushed.status(), "open");
  return write_ahead.front()->StartSequence() > flushed.database().GetLatestSequenceNumber() + 1;
}

std::unique_ptr<RocksInspector> inspect_strictly(const Path& folder) {
  auto store = std::make_unique<RocksInspector>(folder, inspection_options());
  const std::string manifest = describe_files(folder, is_manifest_file, "MANIFEST-*");
  if (shows_damage(store->status())) {
    // RocksDB names a table, but not always the other files.
    std::string what = store->status().ToString();
    // It reports a missing table by the name that LevelDB would have given it.
    if (const std::size_t at = what.find(".ldb"); at != std::string::npos)
      what.replace(at, 4, ".sst");
    if (RocksInspector(folder, lenient_options()).status().ok()) {
      what += ", in " + describe_files(folder, is_write_ahead_file, "*.log");
    } else if (what.find(".sst") == std::string::npos) {
      what += ", in " + manifest + " or " + (folder / "CURRENT").string();
    } else {
      what += ", as listed in " + manifest;
    }
    throw damaged_log(what);
  }
  require_rocks(store->status(), "open");
  if (has_forgotten_a_table(folder, store->database())) {
    throw damaged_log(manifest + " has been cut short");
  }
  return store;
}

}  // namespace

Failure damaged_log(const std::string& what) {
  return {Errc::service_unavailable,
          "the event log is damaged: " + what +
              "; restore a backup, or run `airlock log repair` while no server is running",
          {{"reason", damaged_log_reason}}};
}

bool is_damaged_log(const Error& error) {
  return reason_from(error, "").code == damaged_log_reason;
}

bool holds_rocks_store(const Path& folder) {
  return std::ranges::any_of(list_folder(folder), [](const std::string& name) {
    return name == "CURRENT" || is_table_file(name) || is_write_ahead_file(name);
  });
}

std::string describe_newest_files(const Path& folder) {
  return describe_files(folder, is_write_ahead_file, "*.log") + ", or else " +
         describe_files(folder, is_manifest_file, "MANIFEST-*") + ',';
}

std::unique_ptr<KeyValueStore> inspect_rocks_store(const Path& folder) {
  return inspect_strictly(folder);
}

void check_rocks_tables(const Path& folder) {
  require_rocks(inspect_strictly(folder)->database().VerifyChecksum(), "read");
}

std::unique_ptr<KeyValueStore> salvage_by_manifest(const Path& folder) {
  rocksdb::Options options = lenient_options();
  options.paranoid_checks = false;
  auto store = std::make_unique<RocksInspector>(folder, options);
  if (!store->status().ok()) return nullptr;
  return store;
}

std::unique_ptr<KeyValueStore> salvage_by_files(const Path& folder, const Path& scratch) {
  if (!holds_rocks_store(folder)) return open_rocks_store(scratch);
  make_folder(scratch);
  // RocksDB's repair renames these files, and writes to none of them.
  for (const std::string& name : list_folder(folder)) {
    if (is_table_file(name) || is_write_ahead_file(name))
      create_hard_link(folder / name, scratch / name);
  }
  require_rocks(rocksdb::RepairDB(scratch, rocks_options()), "repair");
  return inspect_strictly(scratch);
}

std::unique_ptr<KeyValueStore> open_rocks_store(const Path& folder, WriteListener listener) {
  make_folder(folder);
  return std::make_unique<RocksStore>(folder, std::move(listener));
}

std::unique_ptr<StoreFollower> follow_rocks_store(const Path& folder) {
  return std::make_unique<RocksFollower>(folder);
}

}  // namespace airlock
