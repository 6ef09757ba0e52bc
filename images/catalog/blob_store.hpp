#pragma once

#include <set>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "base/shared_guard.hpp"

namespace airlock {

/// Files that clients upload for their builds, by SHA-256.
class BlobStore {
 public:
  /// Returns the upload's next bytes, or an empty string at the end.
  using Source = std::function<Task<std::string>()>;

  BlobStore(Runtime runtime, const Path& folder)
      : runtime_(std::move(runtime)), uploads_(folder / "uploads"), pulled_(folder / "pulled") {}

  /// Stores an upload, and returns its SHA-256 in hex.
  Task<std::string> receive(Source source);

  /// Keeps these uploads from collect() until the result is dropped.
  Task<ScopeExit> hold(std::set<std::string> digests);

  /// Returns the upload's file. Throws `failed_precondition` if there is none.
  Task<Path> find(std::string digest) const;

  /// Restarts an upload's hour of life. Returns false if it has been removed.
  Task<bool> renew(std::string digest);

  /// Marks one upload of the blob as used. Once all are, collect() removes the blob at once.
  void spend(const std::string& digest) { --unspent_[digest]; }

  /// Removes blobs that are spent, or were not used for an hour, unless they are held.
  Task<void> collect();

 private:
  Runtime runtime_;
  Path uploads_;
  Path pulled_;  ///< Where 0.1.0 kept blobs from registries.
  Semaphore naming_{runtime_.io, 1};
  std::map<std::string, int> unspent_;
  std::multiset<std::string> held_;
};

/// Writes all of `source` to a new file, and stops before the disk is full. Returns its SHA-256.
Task<std::string> receive_file(Runtime runtime, BlobStore::Source source, Path target);

}  // namespace airlock
