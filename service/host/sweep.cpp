#include "service/host/sweep.hpp"
#include "actors/runners/forks.hpp"

namespace airlock {
namespace {

Task<void> sweep_folder(const Services& services, Path parent,
                        std::function<bool(const std::string&)> is_needed) {
  for (const std::string& name : co_await services.vmm.list(parent)) {
    if (co_await services.on_pool([&] { return is_needed(name); })) continue;
    co_await services.vmm.remove(parent / name);
  }
}

}  // namespace

Task<void> sweep_unreferenced_files(const Services& services) {
  const Views& views = services.views;
  std::map<std::string, std::string> parents_by_fork;
  co_await services.on_pool([&] {
    for (const std::string& id : services.secrets.sandboxes()) {
      const bool is_snapshot = id.starts_with(id_prefix::snapshot);
      if (is_snapshot ? !views.snapshot(id) : !views.find<Sandbox>(id).exists()) {
        services.secrets.erase_all_of(id);
      }
      for (const std::string& owner : list_folder(services.data.secrets() / id)) {
        if (is_id(owner, id_prefix::operation)) parents_by_fork[owner] = id;
      }
    }
  });
  for (const auto& [fork, parent] : parents_by_fork)
    spawn(services.runtime.io, erase_variables_of_children(services, parent, fork));
  // A fork that was interrupted makes its other children from the same image.
  co_await sweep_folder(services, services.data.scratch(), [&](const std::string& id) {
    return views.find<Sandbox>(id).phase == SandboxPhase::capturing;
  });
  co_await sweep_folder(services, services.data.start_images(), [&](const std::string& id) {
    return views.find<Sandbox>(id).phase == SandboxPhase::creating;
  });
  co_await sweep_folder(services, services.data.snapshots(),
                        [&](const std::string& id) { return views.snapshot(id).has_value(); });
}

}  // namespace airlock
