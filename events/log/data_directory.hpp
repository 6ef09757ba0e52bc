#pragma once

#include "base/files.hpp"
#include "base/time.hpp"

namespace airlock {

/// Where everything lies in a data directory. docs/internals/storage.md describes each part.
class DataDirectory {
 public:
  explicit DataDirectory(const Path& root);

  /// Makes the directory if need be, and claims it for as long as the result is kept.
  /// Throws if a server has it already, or if a newer Airlock has written it, or if its key is not
  /// the one that it has served with.
  [[nodiscard]] File claim() const;
  [[nodiscard]] bool is_claimed() const;
  /// Throws unless it is a data directory of this user's. Another's files would lock its server
  /// out.
  void require_own() const;

  /// The secret from which tokens and request fingerprints are derived.
  [[nodiscard]] std::string read_key() const;
  /// From now on claim() refuses any other key. Until then a cluster may replace it.
  void commit_to_key() const;

  /// Where `path`, which is in this directory, is kept if it is set aside at that time.
  [[nodiscard]] Path place_aside(const Path& path, Instant now) const;
  /// Moves `path` to place_aside(), and returns that place.
  [[nodiscard]] Path set_aside(const Path& path, Instant now) const;

  [[nodiscard]] const Path& root() const { return root_; }
  [[nodiscard]] Path addresses() const { return root_ / "addresses.json"; }
  [[nodiscard]] Path log() const { return root_ / "log"; }
  /// It exists from a repair that has lost events until a server has set their files aside.
  [[nodiscard]] Path repair_mark() const { return root_ / "log-repaired"; }
  [[nodiscard]] Path access() const { return root_ / "access"; }
  [[nodiscard]] Path cluster() const { return root_ / "cluster"; }
  /// It exists while the node may have lost its sandboxes to others. Their VMs must stand still.
  [[nodiscard]] Path fence_mark() const { return cluster() / "fenced"; }
  [[nodiscard]] Path secrets() const { return root_ / "secrets"; }
  [[nodiscard]] Path vault() const { return root_ / "vault"; }
  [[nodiscard]] Path images() const { return root_ / "images"; }
  [[nodiscard]] Path templates() const { return root_ / "templates"; }
  [[nodiscard]] Path pool() const { return root_ / "pool"; }
  [[nodiscard]] Path sandboxes() const { return root_ / "sandboxes"; }
  [[nodiscard]] Path snapshots() const { return root_ / "snapshots"; }
  /// The images from which forks and copies of snapshots start, until they have been created.
  [[nodiscard]] Path start_images() const { return root_ / "seeds"; }
  [[nodiscard]] Path scratch() const { return root_ / "scratch"; }
  [[nodiscard]] Path output(const std::string& sandbox, const std::string& session) const {
    return root_ / "output" / sandbox / session;
  }
  [[nodiscard]] Path record(const std::string& sandbox) const { return output(sandbox, "record"); }

 private:
  Path root_;
};

}  // namespace airlock
