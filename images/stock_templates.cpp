#include "images/stock_templates.hpp"

#include <fmt/core.h>

#include "events/support/crypto.hpp"
#include "images/recipes.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr const char* seed_name = "seed";
constexpr const char* root_file = "root.erofs";
constexpr const char* part_record = "part.json";

// Raise it when make_base_snapshot() starts to leave a different guest behind.
constexpr int snapshot_procedure = 2;

std::string short_hash(std::string_view inputs) { return to_hex(sha256(inputs)).substr(0, 16); }

}  // namespace

Task<StockTemplates::Part> StockTemplates::ensure_part(std::string kind, std::string inputs,
                                                       std::string main_file,
                                                       ImageCache::Builder build) {
  const Path entry = co_await cache_.ensure(
      kind + '-' + short_hash(inputs), [&](Path folder, int lock) -> Task<void> {
        co_await build(folder, lock);
        co_await blocking(runtime_.pool, [&] {
          const Path file = folder / main_file;
          permissions(file, std::filesystem::perms(0444));
          replace_file(folder / part_record, to_text({{"sha256", to_hex(sha256_of_file(file))},
                                                      {"bytes", file_size(file)},
                                                      {"built_at", runtime_.clock.now()}}));
        });
      });
  co_return co_await blocking(runtime_.pool, [&] {
    return Part{entry, Json::parse(read_file(entry / part_record).value_or(""))};
  });
}

Task<StockTemplates::Seed> StockTemplates::build_seed() {
  const auto from_recipe = [this](const char* name, std::string_view script) {
    return [=, this](Path folder, int lock) {
      return run_recipe(runtime_, {name, script, {std::move(folder)}, lock});
    };
  };
  const Part kernel =
      co_await ensure_part("kernel", std::string(embedded::kernel_recipe()), machine_file::kernel,
                           from_recipe("kernel", embedded::kernel_recipe()));
  const Part root = co_await ensure_part(seed_name, std::string(embedded::seed_recipe()), root_file,
                                         from_recipe("template seed", embedded::seed_recipe()));
  const Part initramfs = co_await ensure_part(
      "initramfs",
      kernel.digest().append(embedded::initramfs_recipe()).append(embedded::guest_agent()),
      machine_file::initramfs, [&](Path folder, int lock) -> Task<void> {
        const Path agent = folder / "airlock-guest";
        co_await blocking(runtime_.pool, [&] { replace_file(agent, embedded::guest_agent()); });
        co_await run_recipe(
            runtime_,
            {"initramfs", embedded::initramfs_recipe(), {folder, kernel.folder, agent}, lock});
        co_await blocking(runtime_.pool, [&] { remove_path(agent); });
      });

  const Json snapshot_inputs{snapshot_procedure, vmm_.platform(), kernel.digest(),
                             initramfs.digest(), root.digest(),   embedded::disk_recipe()};
  Seed seed{.release = {.name = seed_name,
                        .tag = "latest",
                        .description = "Debian 12 with bash, Python, git and curl",
                        .digest = "sha256:" + root.digest(),
                        .default_size = {.vcpu = 1, .memory_mib = 512, .disk_mib = 20 * 1024},
                        .user = "user",
                        .built_at = root.record.at("built_at").get<Instant>(),
                        .root_bytes = root.record.at("bytes")},
            .parts = {kernel.folder, initramfs.folder, {root.folder / root_file}},
            .snapshot_prefix = "base-" + short_hash(to_text(snapshot_inputs))};
  co_await cache_.prune(seed.snapshot_prefix);
  co_return seed;
}

Task<Release> StockTemplates::resolve(TemplateReference reference) {
  if (reference.name != seed_name) {
    throw Failure(Errc::not_found,
                  "there is no template '" + reference.name + "'; try " + default_template,
                  {{"reason", "template_not_found"}});
  }
  if (!seed_) {
    const Semaphore::Guard building = co_await building_.acquire();
    if (!seed_) seed_ = co_await build_seed();
  }
  const Release& release = seed_->release;
  if (reference.digest_prefix.empty() ? reference.tag != release.tag
                                      : !release.digest.starts_with(reference.digest_prefix)) {
    throw Failure(Errc::failed_precondition,
                  "there is no release '" + reference.text() + "'; try " + default_template,
                  {{"reason", "template_release_not_found"}});
  }
  co_return release;
}

Task<Path> StockTemplates::base_image(Release release, MachineSize size) {
  if (const auto known = seed_->images.find(size); known != seed_->images.end()) {
    co_return known->second;
  }
  const std::string name =
      fmt::format("{}-{}-{}-{}", seed_->snapshot_prefix, size.vcpu, size.memory_mib, size.disk_mib);
  const Path image = co_await cache_.ensure(name, [&](Path folder, int lock) {
    return make_base_snapshot(runtime_, vmm_, {seed_->parts, size, release.user, boot_timeout_},
                              std::move(folder), lock);
  });
  const Semaphore::Guard linking = co_await building_.acquire();
  co_await blocking(runtime_.pool, [&] { link_boot_parts(seed_->parts, image); });
  if (seed_->images.emplace(size, image).second) {
    seed_->release.snapshots.push_back({size, "sha256:" + to_hex(sha256(name))});
  }
  co_return image;
}

std::vector<Release> StockTemplates::releases() const {
  if (!seed_) return {};
  return {seed_->release};
}

}  // namespace airlock
