#include "service/files/viewers.hpp"

#include <fmt/core.h>

#include "actors/rules/step_rules.hpp"
#include "events/sandbox_status.hpp"
#include "images/base_snapshot.hpp"
#include "images/catalog/template_catalog.hpp"

namespace airlock {
namespace {

constexpr int viewer_memory_mib = 256;
constexpr std::chrono::seconds viewer_idle_time{20};
constexpr std::chrono::seconds viewer_check_interval{1};
// A diff needs two.
constexpr int idle_viewers_per_tenant_max = 2;
// They are outside its limits, so that it can read its files there too.
constexpr int viewers_per_tenant_max = 8;

}  // namespace

Task<std::shared_ptr<Viewer>> Viewers::open(Sandbox sandbox, std::optional<std::uint64_t> step) {
  services_.require_serving();
  Source source{fmt::format("{} {}", sandbox.id, sandbox.step), sandbox};
  if (step) {
    const Step* kept = sandbox.steps.numbered(step);
    if (kept == nullptr) throw Failure(no_such_step(sandbox, *step));
    source.image = sandbox.image_of(*kept);
    source.key = kept->snapshot;
  } else if (!sandbox.provision) {
    throw Failure(Errc::conflict, "the sandbox has no disk");
  } else if (!is_settled(sandbox.phase) || is_running(sandbox)) {
    throw Failure(Errc::not_ready,
                  "the sandbox is " + name_of(public_phase(sandbox)) + "; try again");
  }

  std::shared_ptr<Viewer> viewer = viewers_[source.key].lock();
  if (!viewer || viewer->error || (viewer->guest && !viewer->guest->is_open())) {
    require_place_for(sandbox.tenant);
    viewer = std::make_shared<Viewer>(
        sandbox.tenant, source.image ? source.image->provision.user : sandbox.provision->user);
    viewers_[source.key] = viewer;
    spawn(services_.runtime.io, keep(std::move(source), viewer));
  }
  co_await changed_.until([&] { return viewer->guest || viewer->error; });
  if (viewer->error) throw Failure(*viewer->error);
  viewer->used_at = services_.runtime.clock.now();
  co_return viewer;
}

void Viewers::require_place_for(const std::string& tenant) const {
  const auto in_use = std::ranges::count_if(viewers_, [&](const auto& entry) {
    const std::shared_ptr<Viewer> other = entry.second.lock();
    // Its keeper has it too, and so has this.
    return other && other->tenant == tenant && (!other->guest || other.use_count() > 2);
  });
  if (in_use >= viewers_per_tenant_max)
    throw Failure(Errc::not_ready, "the tenant is reading 8 steps or disks already; try again");
}

Task<void> Viewers::copy_disk(const Source& source, Path folder) const {
  const Sandbox& sandbox = source.sandbox;
  co_await services_.require_disk_room();
  const std::optional<Error> error = co_await error_from(
      source.image ? services_.vmm.clone(services_.data.snapshots() / source.image->id, folder)
                   : services_.vmm.copy_disk(services_.data.sandboxes() / sandbox.id, folder));
  // The log has each change before the files do, so this finds a copy that raced one.
  const auto now = co_await services_.read<Sandbox>(sandbox.id);
  if (source.image && !now.has_image(source.image->id))
    throw Failure(no_such_step(now, source.image->step->number));
  if (!source.image && now.step != sandbox.step)
    throw Failure(Errc::not_ready, "the sandbox has changed its state meanwhile; try again");
  if (error) throw Failure(*error);
}

Task<void> Viewers::keep(Source source, std::shared_ptr<Viewer> viewer) {
  const Path folder =
      services_.data.scratch() / fmt::format("{}.{}.view", source.sandbox.id, ++booted_);
  MachineSize size = (source.image ? source.image->provision : *source.sandbox.provision).size;
  size.vcpu = 1;
  size.memory_mib = std::min(size.memory_mib, viewer_memory_mib);
  Clock& clock = services_.runtime.clock;
  Capacity::Lease lease;
  std::shared_ptr<Machine> machine;
  const auto boot = [&]() -> Task<void> {
    machine = co_await services_.vmm.boot(folder, size, BootPurpose::image);
    co_await machine->resume();
    // With no incarnation, the agent starts no service and writes no host name.
    viewer->guest = co_await machine->connect({});
  };
  const auto start = [&]() -> Task<void> {
    const Semaphore::Guard permit = co_await capacity_.permit_to_start(
        lease, std::string(builder_tenant), size, Capacity::Priority::create);
    co_await copy_disk(source, folder);
    const Duration timeout = services_.settings.boot_timeout;
    co_await clock.within(timeout, boot(), boot_timed_out(timeout));
  };
  viewer->error = co_await error_from(start());
  changed_.notify();
  const auto linger = [&]() -> Task<void> {
    for (bool is_gone = false; !viewer->error && !is_spent(viewer, is_gone);) {
      if (viewer.use_count() > 1) viewer->used_at = clock.now();
      co_await clock.sleep(viewer_check_interval);
      const auto now = co_await services_.read<Sandbox>(source.sandbox.id);
      is_gone = source.image ? !now.has_image(source.image->id) : now.step != source.sandbox.step;
    }
  };
  co_await error_from(linger());
  if (const auto listed = viewers_.find(source.key);
      listed != viewers_.end() && listed->second.lock() == viewer) {
    viewers_.erase(listed);
  }
  viewer.reset();
  machine.reset();
  co_await services_.vmm.remove(folder);
}

bool Viewers::is_spent(const std::shared_ptr<Viewer>& viewer, bool is_gone) const {
  if (viewer.use_count() > 1) return false;
  const auto newer = std::ranges::count_if(viewers_, [&](const auto& entry) {
    const std::shared_ptr<Viewer> other = entry.second.lock();
    return other && other->tenant == viewer->tenant && other->used_at > viewer->used_at;
  });
  const bool is_in_the_way = is_gone || services_.draining || capacity_.waiting() > 0;
  return newer >= idle_viewers_per_tenant_max || is_in_the_way || !viewer->guest->is_open() ||
         services_.runtime.clock.now() > viewer->used_at + viewer_idle_time;
}

}  // namespace airlock
