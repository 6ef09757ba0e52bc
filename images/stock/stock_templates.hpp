#pragma once

#include <deque>
#include <map>

#include "events/template.hpp"
#include "images/base_snapshot.hpp"
#include "images/stock/image_cache.hpp"
#include "images/stock/package_updates.hpp"
#include "images/stock/stock_list.hpp"
#include "images/templates.hpp"

namespace airlock {

/// The templates that ship with Airlock, built on this host from its recipes.
class StockTemplates final : public Templates {
 public:
  StockTemplates(Runtime runtime, Vmm& vmm, ImageCache cache, Duration boot_timeout)
      : runtime_(std::move(runtime)),
        vmm_(vmm),
        cache_(std::move(cache)),
        boot_timeout_(boot_timeout),
        building_kit_(runtime_.io, 1),
        linking_(runtime_.io, 1),
        refreshing_(runtime_.io, 1) {}

  Task<Release> resolve(TemplateReference reference) override;
  Task<Path> base_image(Release release, MachineSize size) override;
  [[nodiscard]] std::vector<Release> releases(const std::string& tenant) const override;

  /// Removes a folder that base_image() has returned, and that nobody uses.
  Task<void> evict(Path image);

  /// Lists the package updates for the kernel and for each root that has been built.
  Task<StockUpdates> find_updates();
  /// Rebuilds the parts that have updates, boots them, and only then puts them into use.
  Task<StockUpdates> refresh();
  /// Keeps the files that are in use now, and all later ones, from collect().
  [[nodiscard]] SharedGuard<StockTemplates> pin() const {
    return SharedGuard<StockTemplates>(generations_.back());
  }
  [[nodiscard]] bool has_superseded_parts() const { return generations_.size() > 1; }
  /// Removes the parts that a refresh has replaced, and their snapshots.
  Task<void> collect();

  /// The image, and the file of each layer, of a template that has been resolved.
  [[nodiscard]] TemplateImage image_of(const Release& release) const {
    return built_as(release).image;
  }
  [[nodiscard]] std::vector<Path> files_of(const Release& release) const {
    return built_as(release).files;
  }

  /// A plan with the stock kernel and initramfs, to which the caller adds a root's layers.
  Task<BaseSnapshotPlan> plan_without_root(MachineSize size);
  /// A key for all that a snapshot depends on, except its root and size. Empty until known.
  [[nodiscard]] std::string boot_key() const { return generations_.back()->kit.key; }
  [[nodiscard]] Vmm& vmm() const { return vmm_; }

 private:
  struct BootFiles {
    BootParts parts;
    std::string key;
  };

  struct Built {
    Release release;
    TemplateImage image;
    std::vector<Path> files;
    std::string root_mark;  ///< Stands for the root in the names of its snapshots.
    std::string snapshot_prefix;
    std::map<MachineSize, Path> images;
  };

  struct Part {
    Path folder;
    Json record;  ///< The content of its part.json.
    [[nodiscard]] std::string digest() const { return record.at("sha256"); }
    [[nodiscard]] std::uint64_t bytes() const { return record.at("bytes"); }
  };

  /// The kernel and roots that are in use from one refresh to the next.
  struct Generation {
    std::map<std::string, std::string> entries;  ///< The cache's names for the kernel and roots.
    BootFiles kit;
    std::map<std::string, Built> built;  ///< By Stock::id().
  };

  Task<BootFiles> build_kit(std::string kernel_entry);
  Task<void> ensure_kit();
  [[nodiscard]] const Built& built_as(const Release& release) const;
  Task<void> build(Generation& generation, const Stock& kind);
  Task<Release> build_current(const Stock& kind);
  Task<Path> snapshot_of(Generation& generation, std::string id, MachineSize size);
  Task<void> add_python_layer(Built& built, PythonLayer python);
  Task<Part> ensure_part(std::string name, std::string main_file, ImageCache::Builder build);

  Runtime runtime_;
  Vmm& vmm_;
  ImageCache cache_;
  Duration boot_timeout_;
  Semaphore building_kit_;
  Semaphore linking_;
  Semaphore refreshing_;
  /// Oldest first; the last one is in use.
  std::deque<std::shared_ptr<Generation>> generations_{std::make_shared<Generation>()};
};

/// Make and parse the name of a base snapshot's folder.
std::string snapshot_name(const std::string& prefix, MachineSize size);
BaseSnapshot snapshot_named(const std::string& name);

}  // namespace airlock
