#pragma once

#include <map>

#include "images/base_snapshot.hpp"
#include "images/image_cache.hpp"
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
        building_(runtime_.io, 1) {}

  Task<Release> resolve(TemplateReference reference) override;
  Task<Path> base_image(Release release, MachineSize size) override;
  [[nodiscard]] std::vector<Release> releases() const override;

 private:
  struct Seed {
    Release release;
    BootParts parts;
    std::string snapshot_prefix;  ///< Stands for everything but size that a snapshot depends on.
    std::map<MachineSize, Path> images;
  };

  struct Part {
    Path folder;
    Json record;  ///< About its main file.
    [[nodiscard]] std::string digest() const { return record.at("sha256"); }
  };

  Task<Seed> build_seed();
  Task<Part> ensure_part(std::string kind, std::string inputs, std::string main_file,
                         ImageCache::Builder build);

  Runtime runtime_;
  Vmm& vmm_;
  ImageCache cache_;
  Duration boot_timeout_;
  Semaphore building_;
  std::optional<Seed> seed_;
};

}  // namespace airlock
