#include "actors/runners/capacity/disk_count.hpp"

#include <sys/stat.h>

#include "base/crypto.hpp"
#include "events/ids.hpp"
#include "images/catalog/template_catalog.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr std::int64_t stat_block_bytes = 512;
constexpr std::size_t largest_sandboxes_listed = 10;
// Deeper than any folder that Airlock makes. A VMM could nest folders without end in its own.
constexpr int counted_depth_max = 6;

using FileVisitor = std::function<void(const Path&, const struct stat&)>;

// Files come and go meanwhile, so one that cannot be examined is left out.
// NOLINTNEXTLINE(misc-no-recursion): the depth bounds it.
void visit_files(const Path& path, const FileVisitor& visit, int depth = counted_depth_max) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return;
  visit(path, status);
  if (!S_ISDIR(status.st_mode) || depth == 0) return;
  std::error_code gone;
  for (std::filesystem::directory_iterator at(path, gone), end; !gone && at != end;
       at.increment(gone)) {
    visit_files(at->path(), visit, depth - 1);
  }
}

/// As BaseSnapshot::key has it.
std::string key_of_base_snapshot(const std::string& name) {
  return "sha256:" + to_hex(sha256(name));
}

StoredBytes image_bytes_in(const Path& folder) {
  StoredBytes bytes;
  visit_files(folder, [&](const Path& file, const struct stat& status) {
    using namespace machine_file;
    const std::string name = file.filename();
    if (name == disk || name == memory || name == changes || name == state ||
        name.ends_with(".pack")) {
      (status.st_nlink > 1 ? bytes.shared : bytes.own) += status.st_blocks * stat_block_bytes;
    }
  });
  return bytes;
}

class DiskCounter {
 public:
  DiskCounter(const DataDirectory& data, const Views& views, const TemplateOwnership& owners)
      : data_(data), views_(views), owners_(owners) {}

  // A shared file is charged to its first holder, so the longest-lived holders are counted first.
  DiskCount count() && {
    measure(data_.images(), stock_);
    for (const Path& layer : owners_.stock_layers) measure(layer, stock_);
    count_templates();
    for (const std::string& id : list_folder(data_.snapshots())) {
      if (const std::optional<Snapshot> snapshot = views_.snapshot(id)) {
        charge(snapshot->sandbox, data_.snapshots() / id, &TenantDiskUse::snapshots);
      }
    }
    for (const Path& parent : {data_.sandboxes(), data_.start_images(), data_.scratch()}) {
      for (const std::string& id : list_folder(parent)) {
        if (Path(id).extension() == ".view") continue;  // A reader's copy is not the tenant's.
        charge(Path(id).stem(), parent / id, &TenantDiskUse::sandboxes);
      }
    }
    const Path output = data_.root() / "output";
    for (const std::string& id : list_folder(output)) {
      charge(id, output / id, &TenantDiskUse::output);
    }
    list_largest();
    return std::move(count_);
  }

 private:
  using Inodes = std::set<std::pair<dev_t, ino_t>>;

  struct Charged {
    std::string tenant;  ///< Empty for a pooled VM, which is nobody's yet.
    SandboxDiskUse use;
  };

  std::int64_t measure(const Path& path, Inodes& seen) {
    std::int64_t bytes = 0;
    visit_files(path, [&](const Path& /*file*/, const struct stat& status) {
      const std::pair inode(status.st_dev, status.st_ino);
      const bool has_other_names = !S_ISDIR(status.st_mode) && status.st_nlink > 1;
      if (has_other_names && (stock_.contains(inode) || !seen.insert(inode).second)) return;
      bytes += status.st_blocks * stat_block_bytes;
    });
    return bytes;
  }

  void count_templates() {
    const auto add = [this](const std::string& tenant, const Path& path) {
      count_[tenant].templates += measure(path, seen_[tenant]);
    };
    const Path folder = data_.templates();
    for (const auto& [tenant, files] : owners_.files) {
      for (const Path& file : files) add(tenant, file);
    }
    for (const std::string& name : list_folder(folder / "snapshots")) {
      const auto owner = owners_.base_snapshots.find(key_of_base_snapshot(name));
      if (owner != owners_.base_snapshots.end()) add(owner->second, folder / "snapshots" / name);
    }
    add(default_tenant, folder / "uploads");
    for (const std::string& tenant : list_folder(folder / "tenants")) {
      add(tenant, folder / "tenants" / tenant);
    }
  }

  Charged& entry_of(const std::string& id) {
    const auto [place, is_new] = sandboxes_.try_emplace(id);
    if (!is_new || !is_id(id, id_prefix::sandbox)) return place->second;
    const auto sandbox = views_.find<Sandbox>(id);
    place->second = {sandbox.tenant, {id, !sandbox.exists()}};
    // The tenant pays for it, but cannot name it.
    if (sandbox.tenant == builder_tenant)
      place->second = {sandbox.spec.builds_for.value_or(""), {}};
    return place->second;
  }

  void charge(const std::string& sandbox, const Path& folder, std::int64_t TenantDiskUse::* kind) {
    auto& [tenant, use] = entry_of(sandbox);
    if (tenant.empty()) return;
    const std::int64_t bytes = measure(folder, seen_[tenant]);
    TenantDiskUse& sum = count_[tenant];
    sum.*(use.id.empty() ? &TenantDiskUse::templates : kind) += bytes;
    if (use.is_deleted && kind == &TenantDiskUse::output) sum.purgeable += bytes;
    use.bytes += bytes;
  }

  void list_largest() {
    for (const auto& [id, entry] : sandboxes_) {
      if (entry.use.id.empty() || entry.use.bytes == 0) continue;
      std::vector<SandboxDiskUse>& largest = count_[entry.tenant].largest;
      largest.insert(std::ranges::upper_bound(largest, entry.use.bytes, std::greater<>(),
                                              &SandboxDiskUse::bytes),
                     entry.use);
      if (largest.size() > largest_sandboxes_listed) largest.pop_back();
    }
  }

  const DataDirectory& data_;
  const Views& views_;
  const TemplateOwnership& owners_;
  Inodes stock_;
  std::map<std::string, Inodes> seen_;  ///< By tenant.
  std::map<std::string, Charged> sandboxes_;
  DiskCount count_;
};

}  // namespace

DiskCount count_disk_use(const DataDirectory& data, const Views& views,
                         const TemplateOwnership& owners) {
  return DiskCounter(data, views, owners).count();
}

std::int64_t allocated_bytes(const Path& path) {
  std::int64_t bytes = 0;
  visit_files(path, [&](const Path& /*file*/, const struct stat& status) {
    bytes += status.st_blocks * stat_block_bytes;
  });
  return bytes;
}

void fill_in_bytes(const DataDirectory& data, Snapshot& snapshot) {
  if (!snapshot.bytes) snapshot.bytes = image_bytes_in(data.snapshots() / snapshot.id);
}

std::map<std::string, std::int64_t> base_snapshot_bytes(const DataDirectory& data,
                                                        const std::set<std::string>& keys) {
  std::map<std::string, std::int64_t> sizes;
  for (const Path& parent : {data.images(), data.templates() / "snapshots"}) {
    for (const std::string& name : list_folder(parent)) {
      const std::string key = key_of_base_snapshot(name);
      if (!keys.contains(key)) continue;
      const StoredBytes bytes = image_bytes_in(parent / name);
      sizes[key] = bytes.own + bytes.shared;
    }
  }
  return sizes;
}

}  // namespace airlock
