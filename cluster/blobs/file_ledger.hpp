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
  using Objects = std::map<std::string, std::string>;  ///< Object names, by digest.

  /// How many files fit in the etcd transaction of one publish().
  static constexpr std::size_t published_files_max = 32;

  explicit FileLedger(Coordinator& coordinator) : coordinator_(coordinator) {}

  /// Holds those of the files that are stored, and returns their records. No digest may repeat.
  Task<Records> hold(Holder holder, std::vector<std::string> digests);
  Task<std::vector<std::string>> held_by(std::string holder);
  /// Ends a hold. If it was the file's last, its objects become loose, to be removed.
  Task<void> release(Holder holder, std::string digest);
  Task<void> set_damaged(std::string digest, std::string object, bool is_damaged);

  /// Records the objects as loose before they are uploaded. Pass the result to publish().
  Task<Revision> announce(Holder holder, Objects objects);
  /// Whether the object is still as announce() has left it.
  Task<bool> is_loose(std::string holder, std::string object, Revision announced);
  /// Records uploaded files as stored and held, and returns them. A file that another holder stored
  /// first is left out, and its objects stay loose.
  Task<Objects> publish(Holder holder, Objects objects, Revision announced);

  /// The holder's loose objects, which from now on cannot be published.
  Task<std::vector<std::string>> condemn_loose(Holder holder);
  Task<void> forget_loose(Holder holder, std::string object);

 private:
  /// Runs `step` with the holder's guard added. Throws `conflict` if that guard fails.
  Task<Outcome> take_as(Holder holder, Step step);

  Coordinator& coordinator_;
};

}  // namespace airlock::cluster
