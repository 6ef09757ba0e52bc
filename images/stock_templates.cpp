#include "images/stock_templates.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/split.hpp>

#include "events/support/crypto.hpp"
#include "images/code_interpreter.hpp"
#include "images/recipes.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr const char* root_file = "root.erofs";
constexpr const char* part_record = "part.json";

// Raise it when make_base_snapshot() starts to leave a different guest behind.
constexpr int snapshot_procedure = 5;

struct Stock {
  std::string_view name;
  const char* root;  ///< Its name in the recipe.
  const char* description;
  int memory_mib;
  bool has_interpreter = false;
};

constexpr std::array stock_templates{
    Stock{"seed", "seed", "Debian 12 with bash, Python, git and curl", 512},
    Stock{"base", "full", "seed with numpy, pandas, matplotlib, Node.js and a compiler", 1024},
    Stock{"code-runtime", "full", "base, under the name that SPACE gives it", 1024},
    Stock{"code-interpreter-v1", "full", "base with a code interpreter for E2B's SDKs", 1024,
          true}};

std::string short_hash(std::string_view inputs) { return to_hex(sha256(inputs)).substr(0, 16); }

std::string part_name(std::string_view kind, std::string_view inputs) {
  return std::string(kind) + '-' + short_hash(inputs);
}

/// Stands for all in this program that the template's snapshots depend on, besides how they boot.
std::string source_hash(const Stock& kind) {
  std::string inputs(embedded::seed_recipe());
  if (kind.has_interpreter) inputs += interpreter_layer_inputs() + to_text(interpreter_service());
  return short_hash(inputs);
}

std::string interpreter_part() { return part_name("interpreter", interpreter_layer_inputs()); }

}  // namespace

std::string snapshot_name(const std::string& prefix, MachineSize size) {
  return fmt::format("{}-{}-{}-{}", prefix, size.vcpu, size.memory_mib, size.disk_mib);
}

BaseSnapshot snapshot_named(const std::string& name) {
  std::vector<std::string> parts;
  boost::algorithm::split(parts, name, [](char letter) { return letter == '-'; });
  const auto from_end = [&](std::size_t place) {
    return std::stoi(parts.at(parts.size() - place));
  };
  return {{from_end(3), from_end(2), from_end(1)}, "sha256:" + to_hex(sha256(name))};
}

bool StockTemplates::is_stock(std::string_view name) {
  return std::ranges::count(stock_templates, name, &Stock::name) != 0;
}

Task<StockTemplates::Part> StockTemplates::ensure_part(std::string name, std::string main_file,
                                                       ImageCache::Builder build) {
  const Path entry = co_await cache_.ensure(name, [&](Path folder, int lock) -> Task<void> {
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

Task<StockTemplates::BootKit> StockTemplates::build_kit() {
  const std::string recipe = with_apt_functions(embedded::kernel_recipe());
  const Part kernel = co_await ensure_part(
      part_name("kernel", recipe), machine_file::kernel, [&](Path folder, int lock) {
        return run_recipe(runtime_, {"kernel", recipe, {std::move(folder)}, lock});
      });
  const Part initramfs = co_await ensure_part(
      part_name(
          "initramfs",
          kernel.digest().append(embedded::initramfs_recipe()).append(embedded::guest_agent())),
      machine_file::initramfs, [&](Path folder, int lock) -> Task<void> {
        const Path agent = folder / "airlock-guest";
        co_await blocking(runtime_.pool, [&] { replace_file(agent, embedded::guest_agent()); });
        co_await run_recipe(
            runtime_,
            {"initramfs", embedded::initramfs_recipe(), {folder, kernel.folder, agent}, lock});
        co_await blocking(runtime_.pool, [&] { remove_path(agent); });
      });

  const Json snapshot_inputs{snapshot_procedure, vmm_.platform(), kernel.digest(),
                             initramfs.digest(), embedded::disk_recipe()};
  BootKit kit{{kernel.folder, initramfs.folder}, part_name("base", to_text(snapshot_inputs))};
  std::vector kept{interpreter_part()};
  for (const Stock& each : stock_templates) {
    kept.push_back(part_name(each.root, embedded::seed_recipe()));
    kept.push_back(kit.key + '-' + source_hash(each));
  }
  co_await cache_.prune(kept);
  co_return kit;
}

Task<void> StockTemplates::ensure_kit() {
  if (kit_) co_return;
  const Semaphore::Guard alone = co_await building_kit_.acquire();
  if (!kit_) kit_ = co_await build_kit();
}

Task<StockTemplates::Built> StockTemplates::build(std::string name) {
  co_await ensure_kit();
  const std::string_view recipe = embedded::seed_recipe();
  const Stock& kind = *std::ranges::find(stock_templates, name, &Stock::name);
  const Part root =
      co_await ensure_part(part_name(kind.root, recipe), root_file, [&](Path folder, int lock) {
        return run_recipe(runtime_,
                          {"template " + name, recipe, {std::move(folder), kind.root}, lock});
      });
  Built built{
      .release = {.name = name,
                  .tag = "latest",
                  .description = kind.description,
                  .digest = "sha256:" + root.digest(),
                  .default_size = {.vcpu = 1, .memory_mib = kind.memory_mib, .disk_mib = 20 * 1024},
                  .user = "user",
                  .built_at = root.record.at("built_at").get<Instant>(),
                  .root_bytes = root.bytes()},
      .files = {root.folder / root_file},
      .snapshot_prefix = kit_->key + '-' + source_hash(kind) + '-' + root.digest().substr(0, 16)};
  built.image = {.layers = {{root.digest(), root.bytes(), true}},
                 .config = {.user = built.release.user},
                 .size = built.release.default_size};
  if (kind.has_interpreter) co_await add_interpreter(built);
  co_return built;
}

Task<void> StockTemplates::add_interpreter(Built& built) {
  const Part layer = co_await ensure_part(
      interpreter_part(), interpreter_layer_file, [this](Path folder, int lock) {
        return build_interpreter_layer(runtime_, std::move(folder), lock);
      });
  built.release.digest = "sha256:" + to_hex(sha256(built.release.digest + layer.digest()));
  built.release.root_bytes += layer.bytes();
  built.image.layers.push_back({layer.digest(), layer.bytes()});
  built.image.config.services = {interpreter_service()};
  built.files.push_back(layer.folder / interpreter_layer_file);
}

Task<Release> StockTemplates::resolve(TemplateReference reference) {
  if (!is_stock(reference.name)) {
    throw Failure(Errc::not_found,
                  "there is no template '" + reference.name + "'; try " + default_template,
                  {{"reason", "template_not_found"}});
  }
  if (!built_.contains(reference.name)) {
    Built built = co_await build(reference.name);
    built_.try_emplace(reference.name, std::move(built));
  }
  Release release = built_.at(reference.name).release;
  if (reference.digest_prefix.empty() ? reference.tag != release.tag
                                      : !release.digest.starts_with(reference.digest_prefix)) {
    throw Failure(
        Errc::failed_precondition,
        "there is no release '" + reference.text() + "'; try " + release.name + ':' + release.tag,
        {{"reason", "template_release_not_found"}});
  }
  co_return release;
}

Task<BaseSnapshotPlan> StockTemplates::plan_without_root(MachineSize size) {
  co_await ensure_kit();
  co_return BaseSnapshotPlan{.parts = kit_->parts, .size = size, .boot_timeout = boot_timeout_};
}

Task<Path> StockTemplates::base_image(Release release, MachineSize size) {
  Built& built = built_.at(release.name);
  if (const auto known = built.images.find(size); known != built.images.end()) {
    co_return known->second;
  }
  BaseSnapshotPlan plan = co_await plan_without_root(size);
  plan.parts.layers = built.files;
  plan.services = built.image.config.services;
  plan.user = release.user;
  const Path image = co_await cache_.ensure(
      snapshot_name(built.snapshot_prefix, size), [&](Path folder, int lock) {
        return make_base_snapshot(runtime_, vmm_, plan, std::move(folder), lock);
      });
  const Semaphore::Guard alone = co_await linking_.acquire();
  co_await blocking(runtime_.pool, [&] { link_boot_parts(plan.parts, image); });
  built.images.emplace(size, image);
  co_return image;
}

Task<void> StockTemplates::evict(Path image) {
  for (auto& [name, built] : built_) {
    std::erase_if(built.images, [&](const auto& known) { return known.second == image; });
  }
  return cache_.evict(image.filename());
}

std::vector<Release> StockTemplates::releases(const std::string& /*tenant*/) const {
  std::vector<Release> all;
  for (const auto& [name, built] : built_) {
    all.push_back(built.release);
    for (const auto& [size, image] : built.images) {
      all.back().snapshots.push_back(snapshot_named(image.filename()));
    }
  }
  return all;
}

}  // namespace airlock
