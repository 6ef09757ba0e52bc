#pragma once

#include "cluster/blobs/folder_store.hpp"

namespace airlock::cluster {

/// Which files are stored, and who holds each, in etcd:
///
///   files/stored/<digest>            where its objects are
///   files/holders/<digest>/<holder>  while there is one, the file stays
///   files/held/<holder>/<digest>     the same, by holder
///   files/loose/<holder>/<object>    objects of no stored file, which that holder must remove
///
/// Each upload has an object name of its own, so a late removal cannot harm a later upload.
class FileLedger {
 public:
  using Holder = FolderStore::Holder;

  struct Record {
    std::string object;
    bool is_damaged = false;
  };

  using Records = std::map<std::string, Record>;       ///< By digest.
  using Objects = std::map<std::string, std::string>;  ///< Their names, by digest.

  /// How many files one step of etcd's can publish.
  static constexpr std::size_t published_files_max = 32;

  explicit FileLedger(Coordinator& coordinator) : coordinator_(coordinator) {}

  /// Holds those of the files that are stored, and returns their records. No digest may repeat.
  Task<Records> hold(Holder holder, std::vector<std::string> digests);
  Task<std::vector<std::string>> held_by(std::string holder);
  /// If it was the last holder, the file's objects become loose.
  Task<void> release(Holder holder, std::string digest);
  Task<void> set_damaged(std::string digest, std::string object, bool is_damaged);

  /// Call it before the uploads, and publish() after them, with the result.
  Task<Revision> announce(Holder holder, Objects objects);
  /// Stores and holds the files, and returns those. If another holder was first with a file, it is
  /// left out, and its objects stay loose.
  Task<Objects> publish(Holder holder, Objects objects, Revision announced);

  /// The holder's loose objects, which from now on cannot be published.
  Task<std::vector<std::string>> condemn_loose(Holder holder);
  Task<void> forget_loose(Holder holder, std::string object);

 private:
  /// Adds the holder's guard, and throws `conflict` if that is what fails.
  Task<Outcome> take_as(Holder holder, Step step);

  Coordinator& coordinator_;
};

}  // namespace airlock::cluster
