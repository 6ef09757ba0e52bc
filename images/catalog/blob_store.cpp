#include "images/catalog/blob_store.hpp"

#include "base/crypto.hpp"
#include "images/build/build_plan.hpp"
#include "images/build/disk_guard.hpp"
#include "images/catalog/layer_store.hpp"

namespace airlock {
namespace {

constexpr std::chrono::hours blob_lifetime{1};

}  // namespace

Task<std::string> receive_file(Runtime runtime, BlobStore::Source source, Path target) {
  const File file =
      co_await blocking(runtime.pool, [&] { return File(target, O_WRONLY | O_CREAT | O_TRUNC); });
  Sha256 hash;
  DiskGuard disk(target);
  for (std::int64_t size = 0;;) {
    const std::string part = co_await source();
    if (part.empty()) co_return to_hex(hash.digest());
    if (size + std::ssize(part) > layer_bytes_max) {
      throw Failure(Errc::invalid_request, "an upload or a layer may have at most 32 GiB");
    }
    co_await blocking(runtime.pool, [&] {
      disk.admit(part.size());
      hash.update(part);
      file.write_at(size, part);
    });
    size += std::ssize(part);
  }
}

Task<std::string> BlobStore::receive(Source source) {
  const Path draft = uploads_ / (to_hex(random_bytes(8)) + ".draft");
  std::string digest;
  const auto store = [&]() -> Task<void> {
    co_await blocking(runtime_.pool, [&] { make_folder(uploads_); });
    digest = co_await receive_file(runtime_, source, draft);
    co_await blocking(runtime_.pool, [&] { sync_path(draft); });
    const Semaphore::Guard alone = co_await naming_.acquire();
    unspent_[digest] = std::max(unspent_[digest], 0) + 1;
    co_await blocking(runtime_.pool, [&] { move_path(draft, uploads_ / digest); });
  };
  co_await finally(store(), blocking(runtime_.pool, [&] { remove_path(draft); }));
  co_return digest;
}

Task<ScopeExit> BlobStore::hold(std::set<std::string> digests) {
  const Semaphore::Guard alone = co_await naming_.acquire();
  held_.insert(digests.begin(), digests.end());
  co_return ScopeExit([this, digests] {
    for (const std::string& digest : digests) held_.erase(held_.find(digest));
  });
}

Task<Path> BlobStore::find(std::string digest) const {
  const Path file = uploads_ / digest;
  if (digest.size() == 2 * sha256_bytes && from_hex(digest) &&
      co_await blocking(runtime_.pool, [&] { return exists(file); })) {
    co_return file;
  }
  throw Failure(Errc::failed_precondition,
                "there is no blob " + digest + "; upload it to /admin/api/v1/blobs");
}

Task<bool> BlobStore::renew(std::string digest) {
  const Semaphore::Guard alone = co_await naming_.acquire();
  co_return co_await blocking(runtime_.pool, [&] {
    std::error_code missing;
    last_write_time(uploads_ / digest, std::chrono::file_clock::now(), missing);
    return !missing;
  });
}

Task<void> BlobStore::collect() {
  const Semaphore::Guard alone = co_await naming_.acquire();
  std::set<std::string> removed;
  for (const auto& [digest, count] : unspent_) {
    if (count <= 0 && !held_.contains(digest)) removed.insert(digest);
  }
  co_await blocking(runtime_.pool, [&, held = held_] {
    remove_path(pulled_);
    for (const std::string& digest : removed) remove_path(uploads_ / digest);
    for (const std::string& name : list_folder(uploads_)) {
      // This can throw, since an upload's draft may have been renamed since the listing.
      auto old = attempt([&] { return is_older_than(uploads_ / name, blob_lifetime); });
      if (held.contains(name) || old.error() != nullptr || !old.value()) continue;
      remove_path(uploads_ / name);
      removed.insert(name);
    }
  });
  for (const std::string& digest : removed) unspent_.erase(digest);
}

}  // namespace airlock
