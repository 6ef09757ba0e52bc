#pragma once

#include "base/clock.hpp"
#include "base/files.hpp"

namespace airlock {

/// Files that clients upload for their builds, by SHA-256, and blobs from registries.
class BlobStore {
 public:
  /// Returns the next part, or nothing at the end.
  using Source = std::function<Task<std::string>()>;

  BlobStore(Runtime runtime, const Path& folder)
      : runtime_(std::move(runtime)), uploads_(folder / "uploads"), pulled_(folder / "pulled") {}

  /// Returns the digest in hex.
  Task<std::string> receive(Source source);

  /// Throws if there is none.
  Task<Path> find(std::string digest) const;

  /// Lets an upload count as new. False if it is gone.
  Task<bool> renew(std::string digest);

  [[nodiscard]] const Path& pulled() const { return pulled_; }

  /// One upload of it has served its purpose. When all have, it need not wait to grow old.
  void spend(const std::string& digest) { --unspent_[digest]; }

  /// Removes what has not been used for an hour. No build may run meanwhile.
  Task<void> collect();

 private:
  Runtime runtime_;
  Path uploads_;
  Path pulled_;
  Semaphore naming_{runtime_.io, 1};
  std::map<std::string, int> unspent_;
};

/// Writes all of `source` to a new file, and stops before the disk is full. Returns its SHA-256.
Task<std::string> receive_file(Runtime runtime, BlobStore::Source source, Path target);

}  // namespace airlock
