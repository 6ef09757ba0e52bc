#include "service/backup/backup_requests.hpp"

#include <spdlog/spdlog.h>

#include "actors/runners/held_disks.hpp"
#include "actors/runners/runners.hpp"
#include "images/catalog/template_catalog.hpp"
#include "service/backup/staging.hpp"
#include "service/backup/staging_area.hpp"
#include "service/internals.hpp"

namespace airlock {
namespace {

constexpr std::chrono::minutes backup_start_timeout{30};
constexpr std::chrono::seconds staging_watch_interval{1};

}  // namespace

Task<StagedBackup> BackupRequests::stage(std::string area) {
  const Services& services = context_.services;
  const DataDirectory copy =
      co_await services.on_pool([&] { return StagingArea::copy_in(services.data, area); });
  const Semaphore::Guard exclusive = co_await log_.maintenance.acquire();
  watch_staging_areas();
  TemplateCatalog* catalog = services.templates.catalog();
  TemplateCatalog::Hold layers;
  if (catalog != nullptr) layers = co_await catalog->hold_all_layers();

  Staging staging(services.data, copy, log_.store, services.log);
  co_await blocking(services.runtime.bulk, [&] { staging.begin(); });
  const std::vector<Sandbox> busy = co_await blocking(log_.executor, [&] { return staging.cut(); });
  co_await services.on_pool([&] { staging.add_templates(); });
  for (const Sandbox& sandbox : busy) {
    co_await services.runtime.clock.within(
        backup_start_timeout, await_end_of_start(sandbox),
        {Errc::operation_failed, sandbox.id + " is still starting, so its disk cannot be copied"});
    co_await flush_guest(sandbox.id);
    co_await services.on_pool([&] { staging.settle_disk(sandbox.id); });
  }
  co_return co_await services.on_pool([&] { return staging.finish(); });
}

// Waits out a start that may have checked its disk for links just before the cut linked it.
Task<void> BackupRequests::await_end_of_start(Sandbox at_cut) const {
  if (at_cut.phase != SandboxPhase::starting && at_cut.phase != SandboxPhase::restoring) co_return;
  const Services& services = context_.services;
  Watchers::Watch watch(services.watchers, at_cut.id);
  while ((co_await services.read<Sandbox>(at_cut.id)).step == at_cut.step) {
    co_await watch.next_change();
  }
}

// File calls have been synced already. This adds what commands have written.
Task<void> BackupRequests::flush_guest(std::string sandbox) const {
  const SandboxRunner* runner = context_.runners.sandbox_runner(sandbox);
  if (runner == nullptr || !is_running(runner->sandbox())) co_return;
  const auto sync = [&]() -> Task<void> {
    const std::shared_ptr<Guest> guest = (co_await context_.runners.guest_of(sandbox)).guest;
    if (guest) co_await guest->call(protocol::sync_op, Json::object(), {});
  };
  // A guest that has died has nothing left to sync.
  co_await error_from(discard(ask_patiently(context_.services, sandbox, "sync its disk", sync())));
}

Task<void> BackupRequests::recover() {
  const Services& services = context_.services;
  const bool any_held = co_await services.on_pool([&] {
    thaw_machines(services.data);
    return StagingArea::remove_abandoned(services.data);
  });
  if (any_held) watch_staging_areas();
}

void BackupRequests::watch_staging_areas() {
  if (std::exchange(watching_, true)) return;
  spawn(context_.services.runtime.io, remove_staging_areas_once_abandoned());
}

// A backup that is killed would otherwise keep deleted disks and erased values on the disk.
Task<void> BackupRequests::remove_staging_areas_once_abandoned() {
  const Services& services = context_.services;
  while (watching_) {
    co_await services.runtime.clock.sleep(staging_watch_interval);
    const Semaphore::Guard exclusive = co_await log_.maintenance.acquire();
    Result<bool> any_held = false;
    co_await services.on_pool(
        [&] { any_held = attempt([&] { return StagingArea::remove_abandoned(services.data); }); });
    if (const Error* error = any_held.error()) {
      spdlog::warn("cannot remove what a backup has left: {}", error->message);
    }
    watching_ = any_held.error() == nullptr && any_held.value();
  }
}

}  // namespace airlock
