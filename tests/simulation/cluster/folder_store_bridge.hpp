#pragma once

#include "cluster/blobs/folder_store.hpp"
#include "tests/simulation/server.hpp"

namespace airlock::simulation {

/// Lets the real FolderStore carry the fake host's folders, by writing them out as files.
class FolderStoreBridge final : public cluster::FolderStore {
 public:
  FolderStoreBridge(Computer& computer, cluster::FolderStore& real);

  Task<std::optional<cluster::StoredFolder>> put(Holder holder, Path folder,
                                                 cluster::ImageLayout layout,
                                                 std::function<Task<bool>()> is_unchanged) override;
  Task<void> get(cluster::StoredFolder stored, Path folder) override;
  Task<void> keep_only(Holder holder, std::vector<cluster::StoredFile> kept) override {
    return real_.keep_only(std::move(holder), std::move(kept));
  }

 private:
  Path new_path() { return yard_ / std::to_string(++paths_); }

  Computer& computer_;
  cluster::FolderStore& real_;
  Path yard_;
  int paths_ = 0;
};

}  // namespace airlock::simulation
