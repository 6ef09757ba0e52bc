#include "images/stock/stock_templates.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/split.hpp>

#include "base/crypto.hpp"
#include "base/suggestion.hpp"
#include "images/build/no_such_template.hpp"
#include "images/image_checks.hpp"
#include "images/stock/recipes.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr const char* kernel_part = "kernel";

// Raise it when make_base_snapshot() starts to leave a different guest behind.
constexpr int snapshot_procedure = 6;

std::string short_hash(std::string_view inputs) { return to_hex(sha256(inputs)).substr(0, 16); }

std::string part_name(std::string_view kind, std::string_view inputs) {
  return std::string(kind) + '-' + short_hash(inputs);
}

std::string python_part(const PythonLayer& layer) {
  return part_name("python", std::string(embedded::python_layer_recipe()).append(layer.sources()));
}

/// Stands for all in this program that the template's snapshots depend on, besides how they boot.
std::string source_hash(const Stock& kind) {
  std::string inputs(embedded::root_recipe());
  if (kind.layer.package != nullptr) inputs += python_part(kind.layer);
  if (kind.service != nullptr) inputs += to_text(kind.service());
  return short_hash(inputs);
}

std::string id_of(const Release& release) {
  return Stock{.name = release.name, .tag = release.tag}.id();
}

const Stock& stock_with_id(const std::string& id) {
  return *std::ranges::find(stock_templates(), id, &Stock::id);
}

/// The cache's name for the kernel or a root that has never been refreshed.
std::string first_entry(const std::string& part) {
  return part_name(part, part == kernel_part ? with_apt_functions(embedded::kernel_recipe())
                                             : std::string(embedded::root_recipe()));
}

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

Failure no_such_template(const std::string& name, std::vector<std::string> own_names) {
  for (const Stock& stock : stock_templates()) {
    if (stock.name != builder_template) own_names.emplace_back(stock.name);
  }
  const std::optional<std::string> meant = closest_name(name, own_names);
  const std::string advice = meant ? "did you mean '" + *meant + "'?" : "see `airlock template ls`";
  return {Errc::not_found,
          "there is no template '" + name + "'; " + advice,
          {{"reason", "template_not_found"}}};
}

Task<StockTemplates::Part> StockTemplates::ensure_part(std::string name, std::string main_file,
                                                       ImageCache::Builder build) {
  const Path entry = co_await cache_.ensure(name, [&](Path folder, int lock) -> Task<void> {
    co_await build(folder, lock);
    co_await blocking(runtime_.pool, [&] {
      const Path file = folder / main_file;
      permissions(file, std::filesystem::perms(0444));
      write_part_record(file, runtime_.clock.now());
    });
  });
  co_return co_await blocking(runtime_.bulk,
                              [&] { return Part{entry, read_part_record(entry / main_file)}; });
}

Task<StockTemplates::BootFiles> StockTemplates::build_kit(std::string kernel_entry) {
  const std::string recipe = with_apt_functions(embedded::kernel_recipe());
  const Part kernel =
      co_await ensure_part(kernel_entry, machine_file::kernel, [&](Path folder, int lock) {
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
  // A refresh can change the modules and leave the kernel's own file as it was.
  co_return BootFiles{{kernel.folder, initramfs.folder},
                      part_name("base", to_text(snapshot_inputs) + kernel_entry)};
}

Task<void> StockTemplates::ensure_kit() {
  if (!boot_key().empty()) co_return;
  const Semaphore::Guard alone = co_await building_kit_.acquire();
  if (!boot_key().empty()) co_return;
  Generation& first = *generations_.back();
  std::set<std::string> parts{kernel_part};
  std::vector<std::string> kept;
  for (const Stock& each : stock_templates()) {
    parts.insert(each.root.part);
    if (each.layer.package != nullptr) kept.push_back(python_part(each.layer));
  }
  for (const std::string& part : parts) {
    kept.push_back(co_await cache_.current_for(first_entry(part)));
    first.entries[part] = kept.back();
    kept.push_back(ImageCache::successor_record(first_entry(part)));
  }
  BootFiles kit = co_await build_kit(first.entries.at(kernel_part));
  for (const Stock& each : stock_templates()) kept.push_back(kit.key + '-' + source_hash(each));
  co_await cache_.prune(kept);
  first.kit = std::move(kit);
}

Task<void> StockTemplates::build(Generation& generation, const Stock& kind) {
  const Part root = co_await ensure_part(
      generation.entries.at(kind.root.part), stock_root_file, [&](Path folder, int lock) {
        return run_recipe(runtime_, {"template " + kind.id(),
                                     embedded::root_recipe(),
                                     {std::move(folder), kind.root.suite, kind.root.kind},
                                     lock});
      });
  Built built{.release = {.name = std::string(kind.name),
                          .tag = std::string(kind.tag),
                          .description = kind.description,
                          .digest = "sha256:" + root.digest(),
                          .default_size = {1, kind.memory_mib, kind.disk_mib},
                          .user = "user",
                          .built_at = root.record.at("built_at").get<Instant>(),
                          .root_bytes = root.bytes()},
              .files = {root.folder / stock_root_file},
              .root_mark = root.digest().substr(0, 16)};
  built.snapshot_prefix = generation.kit.key + '-' + source_hash(kind) + '-' + built.root_mark;
  built.image = {.layers = {{root.digest(), root.bytes(), true}},
                 .config = {.user = built.release.user},
                 .size = built.release.default_size};
  if (kind.layer.package != nullptr) co_await add_python_layer(built, kind.layer);
  if (kind.service != nullptr) built.image.config.services = {kind.service()};
  generation.built.try_emplace(kind.id(), std::move(built));
}

Task<void> StockTemplates::add_python_layer(Built& built, PythonLayer python) {
  const Part layer = co_await ensure_part(
      python_part(python), stock_root_file, [&](Path folder, int lock) -> Task<void> {
        co_await blocking(runtime_.pool,
                          [&] { replace_file(folder / "sources.tar", python.sources()); });
        co_await run_recipe(
            runtime_,
            {python.package, embedded::python_layer_recipe(), {folder, python.package}, lock});
      });
  built.release.digest = "sha256:" + to_hex(sha256(built.release.digest + layer.digest()));
  built.release.root_bytes += layer.bytes();
  built.image.layers.push_back({layer.digest(), layer.bytes()});
  built.files.push_back(layer.folder / stock_root_file);
}

const StockTemplates::Built& StockTemplates::built_as(const Release& release) const {
  return generations_.back()->built.at(id_of(release));
}

Task<Release> StockTemplates::build_current(const Stock& kind) {
  // Loop, since a refresh may replace the current generation during the build.
  while (!generations_.back()->built.contains(kind.id())) {
    co_await ensure_kit();
    const std::shared_ptr<Generation> generation = generations_.back();
    co_await build(*generation, kind);
  }
  co_return generations_.back()->built.at(kind.id()).release;
}

Task<Release> StockTemplates::resolve(TemplateReference reference) {
  if (!is_stock_name(reference.name)) throw no_such_template(reference.name, {});
  for (const Stock& kind : stock_templates()) {
    if (kind.name != reference.name) continue;
    if (reference.digest_prefix.empty()) {
      if (kind.tag == reference.tag) co_return co_await build_current(kind);
      continue;
    }
    // A root that is built now has a new digest, so only those that are there can match.
    co_await ensure_kit();
    if (!co_await cache_.has(generations_.back()->entries.at(kind.root.part))) continue;
    Release release = co_await build_current(kind);
    if (release.digest.starts_with(reference.digest_prefix)) co_return release;
  }
  throw Failure(Errc::failed_precondition,
                "there is no release '" + reference.text() + "'; try " + reference.name + ":latest",
                {{"reason", "template_release_not_found"}});
}

Task<BaseSnapshotPlan> StockTemplates::plan_without_root(MachineSize size) {
  co_await ensure_kit();
  co_return BaseSnapshotPlan{
      .parts = generations_.back()->kit.parts, .size = size, .boot_timeout = boot_timeout_};
}

Task<Path> StockTemplates::base_image(Release release, MachineSize size) {
  // The caller may have resolved the release just before a refresh.
  std::shared_ptr<Generation> chosen;
  for (const std::shared_ptr<Generation>& generation : generations_) {
    const auto built = generation->built.find(id_of(release));
    if (built == generation->built.end() || built->second.release.digest != release.digest)
      continue;
    chosen = generation;
  }
  if (!chosen) throw Failure(Errc::not_ready, release.name + " has just been rebuilt; try again");
  co_return co_await snapshot_of(*chosen, id_of(release), size);
}

Task<Path> StockTemplates::snapshot_of(Generation& generation, std::string id, MachineSize size) {
  Built& built = generation.built.at(id);
  if (const auto known = built.images.find(size); known != built.images.end()) {
    co_return known->second;
  }
  BaseSnapshotPlan plan{.parts = generation.kit.parts, .size = size, .boot_timeout = boot_timeout_};
  plan.parts.layers = built.files;
  plan.services = built.image.config.services;
  plan.user = built.release.user;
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
  for (const std::shared_ptr<Generation>& generation : generations_) {
    for (auto& [name, built] : generation->built) {
      std::erase_if(built.images, [&](const auto& known) { return known.second == image; });
    }
  }
  return cache_.evict(image.filename());
}

Task<StockUpdates> StockTemplates::find_updates() {
  co_await ensure_kit();
  const std::shared_ptr<Generation> current = generations_.back();
  StockUpdates updates;
  updates[kernel_part] = co_await find_package_updates(runtime_, current->kit.parts.kernel);
  std::set<std::string> roots;
  for (const Stock& kind : stock_templates()) {
    if (!roots.insert(kind.root.part).second) continue;
    if (!co_await cache_.has(current->entries.at(kind.root.part))) continue;
    co_await build(*current, kind);
    const Path root = current->built.at(kind.id()).files.front();
    updates[kind.id()] = co_await find_package_updates(runtime_, root.parent_path());
  }
  co_return updates;
}

Task<StockUpdates> StockTemplates::refresh() {
  const Semaphore::Guard alone = co_await refreshing_.acquire();
  const StockUpdates updates = co_await find_updates();
  const std::shared_ptr<Generation> current = generations_.back();
  const auto next = std::make_shared<Generation>(Generation{.entries = current->entries});
  for (const auto& [name, packages] : updates) {
    if (packages.empty()) continue;
    const std::string part = name == kernel_part ? name : stock_with_id(name).root.part;
    // The name is derived from the updates, so a retry or another server finds what is already
    // built.
    next->entries.at(part) = part_name(part, current->entries.at(part) + to_text(packages));
  }
  if (next->entries == current->entries) co_return updates;

  next->kit = co_await build_kit(next->entries.at(kernel_part));
  for (const auto& [name, before] : current->built) {
    co_await build(*next, stock_with_id(name));
    if (before.images.empty() && !updates.contains(name)) continue;
    co_await snapshot_of(*next, name, before.release.default_size);
  }
  for (const auto& [part, entry] : next->entries) {
    if (entry != current->entries.at(part)) co_await cache_.supersede(first_entry(part), entry);
  }
  generations_.push_back(next);
  co_return updates;
}

Task<void> StockTemplates::collect() {
  while (has_superseded_parts() && generations_.front().use_count() == 1) {
    const std::shared_ptr<Generation> old = std::move(generations_.front());
    generations_.pop_front();
    const Generation& next = *generations_.front();
    std::vector<std::string> marks;
    const auto mark_if_replaced = [&](const std::string& before, const std::string& after) {
      if (before != after) marks.push_back(before);
    };
    for (const auto& [part, entry] : old->entries) mark_if_replaced(entry, next.entries.at(part));
    mark_if_replaced(old->kit.key, next.kit.key);
    mark_if_replaced(old->kit.parts.initramfs.filename(), next.kit.parts.initramfs.filename());
    for (const auto& [name, built] : next.built) {
      if (old->built.contains(name))
        mark_if_replaced(old->built.at(name).root_mark, built.root_mark);
    }
    co_await cache_.evict_marked(std::move(marks));
  }
}

std::vector<Release> StockTemplates::releases(const std::string& /*tenant*/) const {
  std::vector<Release> all;
  for (const auto& [name, built] : generations_.back()->built) {
    if (name == builder_template) continue;
    all.push_back(built.release);
    for (const auto& [size, image] : built.images) {
      all.back().snapshots.push_back(snapshot_named(image.filename()));
    }
  }
  return all;
}

}  // namespace airlock
