#pragma once

#include "cluster/folder_shelf.hpp"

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
  using Holder = FolderShelf::Holder;

  struct Record {
    std::string object;
    bool is_damaged = false;
  };

  explicit FileLedger(Coordinator& coordinator) : coordinator_(coordinator) {}

  /// Empty, and nothing is held, if the file is not stored.
  Task<std::optional<Record>> hold(Holder holder, std::string digest);
  Task<std::vector<std::string>> held_by(std::string holder);
  /// If it was the last holder, the file's objects become loose.
  Task<void> release(Holder holder, std::string digest);
  Task<void> set_damaged(std::string digest, std::string object, bool is_damaged);

  /// Call it before the upload, and publish() after it, with the result.
  Task<Revision> announce(Holder holder, std::string object);
  /// Stores and holds the file. False if another was first, and then the objects stay loose.
  Task<bool> publish(Holder holder, std::string digest, std::string object, Revision announced);

  /// The holder's loose objects, which from now on cannot be published.
  Task<std::vector<std::string>> condemn_loose(Holder holder);
  Task<void> forget_loose(Holder holder, std::string object);

 private:
  /// Adds the holder's guard, and throws `conflict` if that is what fails.
  Task<Outcome> take_as(Holder holder, Step step);

  Coordinator& coordinator_;
};

}  // namespace airlock::cluster
