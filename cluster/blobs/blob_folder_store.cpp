#include "cluster/blobs/blob_folder_store.hpp"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "base/concurrency.hpp"
#include "base/crypto.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"
#include "vmm-adapter/packed_folder.hpp"

namespace airlock::cluster {
namespace {

// Hashing a large file takes a thread for long.
constexpr int files_hashed_at_once = 4;
constexpr std::size_t lanes_per_folder = 4;
// Limits the loose objects that one failed upload attempt leaves recorded in etcd.
constexpr std::size_t uploads_per_batch = 8;
static_assert(uploads_per_batch <= FileLedger::published_files_max);
constexpr std::size_t blob_nonce_bytes = 8;
constexpr std::chrono::minutes blob_tidy_interval{1};

constexpr const char* list_file = "files.list";
constexpr std::chrono::hours cached_list_time{24};

bool is_read_only_file(const Path& file) {
  return file.filename() != machine_file::disk && file.filename() != machine_file::disk_changes;
}

bool is_uploaded_file(const Path& file) {
  const std::string name = file.filename();
  return name != machine_file::process_record && name != machine_file::vmm_log &&
         !name.ends_with(".new") && is_regular_file(symlink_status(file));
}

// Hard-links the files to upload. A VM that starts meanwhile copies a disk that has two links.
void stage_folder(const Path& folder, const Path& stage) {
  for (const std::string& name : list_folder(folder)) {
    if (is_stored_file(name) || !is_uploaded_file(folder / name)) continue;
    share_file(folder / name, stage / name);
  }
  link_stored_files(folder, stage);
}

// Makes a downloaded file read-only and durable. Any VM's user can read it if its jail shows it.
void seal_fetched_file(const Path& file) {
  const bool is_program =
      file.filename() == machine_file::kept_vmm || file.filename() == machine_file::kept_jailer;
  if (chmod(file.c_str(), is_program ? 0555 : 0444) != 0) {
    throw_system_failure("seal " + file.string());
  }
  sync_path(file);
}

void require_plain_names(const StoredFile& stored) {
  if (stored.name.find('/') == std::string::npos && from_hex(stored.sha256)) return;
  throw Failure(Errc::failed_precondition, "the list of a stored folder's files is damaged");
}

}  // namespace

BlobFolderStore::BlobFolderStore(const Runtime& runtime, Coordinator& coordinator,
                                 ObjectStore& objects, const Path& folder, RandomSource random)
    : runtime_(runtime),
      random_(std::move(random)),
      work_(folder / "work"),
      lists_(folder / "lists"),
      ledger_(coordinator),
      transfers_(runtime, objects),
      local_(folder / "files"),
      hashing_(runtime.io, files_hashed_at_once),
      file_locks_(runtime.io) {
  remove_path(work_);
  make_folder(work_);
  remove_path(lists_);
  make_folder(lists_);
}

Task<void> BlobFolderStore::in_new_folder(std::function<Task<void>(Path)> work) {
  const Path folder = work_ / to_hex(random_(blob_nonce_bytes));
  co_await blocking(runtime_.pool, [&] { make_folder(folder); });
  co_await finally(work(folder), blocking(runtime_.pool, [&] { remove_all(folder); }));
}

Task<FileIndex> BlobFolderStore::index_of(Path file) {
  // Sandboxes of one template share a root image: the first to get this lock hashes it for all.
  const bool is_shared = is_read_only_file(file);
  const auto lock = co_await file_locks_.lock(is_shared ? file.filename() : file);
  const Semaphore::Guard thread = co_await hashing_.acquire();
  co_return co_await blocking(runtime_.bulk, [&] {
    return is_shared ? local_.index_of(file) : index_file(File(file, O_RDONLY));
  });
}

Task<void> BlobFolderStore::upload_batch(Holder holder, std::vector<std::string> digests,
                                         Uploads& uploads) {
  // An upload that held one of these locks before may have stored the file, so check again.
  std::vector<KeyedMutex::Lock> locks;
  locks.reserve(digests.size());
  for (const std::string& digest : digests) locks.push_back(co_await file_locks_.lock(digest));
  const FileLedger::Records records = co_await ledger_.hold(holder, digests);
  std::vector<std::string> lacking = digests;
  std::erase_if(lacking, [&](const std::string& digest) { return records.contains(digest); });
  Transfers transfers = co_await begin_transfers(holder, lacking);

  std::map<Revision, FileLedger::Objects> uploaded;
  const auto upload_one = [&](std::size_t number) -> Task<void> {
    const std::string& digest = digests[number];
    Upload& upload = uploads.at(digest);
    if (const auto found = transfers.find(digest); found != transfers.end()) {
      Transfer& transfer = found->second;
      co_await transfers_.upload(upload.file, upload.index, transfer.object, transfer.sent_parts);
      uploaded[transfer.announced][digest] = transfer.object;
      transfers.erase(found);
      co_return;
    }
    const FileLedger::Record& record = records.at(digest);
    if (record.is_damaged) {
      std::set<std::size_t> sent_parts;
      co_await transfers_.upload(upload.file, upload.index, record.object, sent_parts);
      co_await ledger_.set_damaged(digest, record.object, false);
    }
    upload.object = record.object;
  };
  // Publish the uploads that succeeded even if one failed, so that they are not sent again.
  const std::optional<Error> error =
      co_await error_from(for_each_concurrently(digests.size(), lanes_per_folder, upload_one));
  if (!transfers.empty()) unfinished_[holder.name].merge(transfers);
  for (const auto& [announced, objects] : uploaded) {
    const FileLedger::Objects published = co_await ledger_.publish(holder, objects, announced);
    for (const auto& [digest, object] : published) uploads.at(digest).object = object;
  }
  if (error) throw Failure(*error);
}

// If an unfinished object has been condemned meanwhile, it cannot be published, and is sent anew.
Task<BlobFolderStore::Transfers> BlobFolderStore::begin_transfers(
    Holder holder, std::vector<std::string> digests) {
  Transfers transfers;
  FileLedger::Objects fresh;
  for (const std::string& digest : digests) {
    const auto earlier = unfinished_.find(holder.name);
    if (earlier != unfinished_.end() &&
        transfers.insert(earlier->second.extract(digest)).inserted &&
        co_await ledger_.is_loose(holder.name, transfers[digest].object,
                                  transfers[digest].announced)) {
      continue;
    }
    fresh[digest] = fmt::format("files/{}-{}", digest, to_hex(random_(blob_nonce_bytes)));
  }
  if (fresh.empty()) co_return transfers;
  const Revision announced = co_await ledger_.announce(holder, fresh);
  for (const auto& [digest, object] : fresh) transfers[digest] = {object, announced};
  co_return transfers;
}

Task<StoredFolder> BlobFolderStore::put_list(Holder holder, StoredFolder files) {
  StoredFolder list;
  co_await in_new_folder([&](Path stage) -> Task<void> {
    co_await blocking(runtime_.pool, [&] {
      File(stage / list_file, O_WRONLY | O_CREAT).write_at(0, to_text(files));
    });
    list = co_await put_files(holder, stage);
    co_await blocking(runtime_.pool, [&] { rename(stage / list_file, lists_ / list[0].sha256); });
  });
  co_return list;
}

Task<StoredFolder> BlobFolderStore::expand(StoredFolder stored) {
  StoredFolder all;
  for (const StoredFile& file : stored) {
    if (file.name != list_file) {
      all.push_back(file);
      continue;
    }
    require_plain_names(file);
    const Path cached = lists_ / file.sha256;
    std::optional<std::string> text =
        co_await blocking(runtime_.pool, [&] { return read_file(cached); });
    if (!text) {
      co_await in_new_folder([&](Path draft) -> Task<void> {
        co_await get_file(file, draft / list_file);
        co_await blocking(runtime_.pool, [&] {
          text = read_file(draft / list_file);
          rename(draft / list_file, cached);
        });
      });
    }
    std::ranges::move(Json::parse(text.value()).get<StoredFolder>(), std::back_inserter(all));
  }
  co_return all;
}

Task<StoredFolder> BlobFolderStore::put_files(Holder holder, Path stage) {
  const auto names = co_await blocking(runtime_.pool, [&] { return list_folder(stage); });
  StoredFolder stored(names.size());
  Uploads uploads;
  co_await for_each_concurrently(names.size(), lanes_per_folder,
                                 [&](std::size_t number) -> Task<void> {
                                   const Path file = stage / names[number];
                                   FileIndex index = co_await index_of(file);
                                   stored[number] = {.name = names[number],
                                                     .sha256 = digest_of_index(index),
                                                     .is_read_only = is_read_only_file(file)};
                                   uploads[stored[number].sha256] = {file, std::move(index)};
                                 });

  const auto first_lacking = [&](std::size_t count) {
    std::vector<std::string> digests;
    for (const auto& [digest, upload] : uploads) {
      if (upload.object.empty() && digests.size() < count) digests.push_back(digest);
    }
    return digests;
  };
  for (const auto& [digest, record] :
       co_await ledger_.hold(holder, first_lacking(uploads.size()))) {
    if (!record.is_damaged) uploads.at(digest).object = record.object;
  }
  while (!first_lacking(1).empty()) {
    co_await upload_batch(holder, first_lacking(uploads_per_batch), uploads);
  }
  for (StoredFile& file : stored) file.object = uploads.at(file.sha256).object;
  co_return stored;
}

Task<std::optional<StoredFolder>> BlobFolderStore::put(Holder holder, Path folder,
                                                       ImageLayout layout,
                                                       std::function<Task<bool>()> is_unchanged) {
  std::optional<StoredFolder> stored;
  const auto stage_and_store = [&](Path stage) -> Task<void> {
    const std::optional<Error> error =
        co_await error_from(blocking(runtime_.pool, [&] { stage_folder(folder, stage); }));
    if (!co_await is_unchanged()) co_return;
    if (error) throw Failure(*error);
    co_await blocking(runtime_.bulk, [&] {
      layout == ImageLayout::whole ? export_whole_image(stage) : pack_folder(stage);
    });
    stored = co_await put_files(holder, stage);
    if (layout == ImageLayout::listed) stored = co_await put_list(holder, *stored);
  };
  co_await in_new_folder(stage_and_store);
  co_return stored;
}

Task<void> BlobFolderStore::get_file(StoredFile stored, Path file) {
  require_plain_names(stored);
  const auto lock = co_await file_locks_.lock(stored.sha256);
  // A local copy that was exported for an upload is not yet read-only or synced.
  const auto link_to_local = [&] {
    const bool is_here = local_.link_to(stored.sha256, file);
    if (is_here) seal_fetched_file(file);
    return is_here;
  };
  if (stored.is_read_only && co_await blocking(runtime_.pool, link_to_local)) co_return;
  FileIndex index;
  const auto download = [&]() -> Task<void> { index = co_await transfers_.download(stored, file); };
  if (const std::optional<Error> error = co_await error_from(download())) {
    // Marked as damaged, the file is uploaded again by the next holder that stores it.
    if (error->code == Errc::failed_precondition) {
      co_await error_from(ledger_.set_damaged(stored.sha256, stored.object, true));
    }
    throw Failure(*error);
  }
  if (!stored.is_read_only) co_return;
  co_await blocking(runtime_.pool, [&] {
    seal_fetched_file(file);
    local_.remember(file, index);
  });
}

Task<void> BlobFolderStore::get(StoredFolder stored, Path folder) {
  stored = co_await expand(std::move(stored));
  const auto fetch_and_move = [&](Path draft) -> Task<void> {
    co_await for_each_concurrently(stored.size(), lanes_per_folder, [&](std::size_t number) {
      return get_file(stored[number], draft / stored[number].name);
    });
    co_await blocking(runtime_.pool, [&] {
      sync_path(draft);
      make_folder(folder.parent_path());
      move_path(draft, folder);
    });
  };
  co_await in_new_folder(fetch_and_move);
}

Task<void> BlobFolderStore::keep_only(Holder holder, std::vector<StoredFile> kept) {
  unfinished_.erase(holder.name);
  const StoredFolder listed = co_await expand(kept);
  std::set<std::string> needed;
  for (const StoredFile& file : kept) needed.insert(file.sha256);
  for (const StoredFile& file : listed) needed.insert(file.sha256);
  for (const std::string& digest : co_await ledger_.held_by(holder.name)) {
    if (!needed.contains(digest)) co_await ledger_.release(holder, digest);
  }
  for (const std::string& object : co_await ledger_.condemn_loose(holder)) {
    co_await transfers_.remove(object);
    co_await ledger_.forget_loose(holder, object);
  }
}

Task<void> BlobFolderStore::collect_garbage() {
  for (;; co_await runtime_.clock.sleep(blob_tidy_interval)) {
    const auto prune = [&] {
      local_.prune();
      const auto long_ago = std::filesystem::file_time_type::clock::now() - cached_list_time;
      for (const std::string& name : list_folder(lists_)) {
        if (last_write_time(lists_ / name) < long_ago) remove(lists_ / name);
      }
    };
    if (const auto error = co_await error_from(blocking(runtime_.pool, prune))) {
      spdlog::warn("unused files could not be removed: {}", error->message);
    }
  }
}

}  // namespace airlock::cluster
