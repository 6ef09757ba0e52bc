#include "images/base_snapshot.hpp"

#include <spdlog/spdlog.h>

#include "base/crypto.hpp"
#include "events/ids.hpp"
#include "guest/protocol/record.hpp"
#include "images/build/template_services.hpp"
#include "images/stock/recipes.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

// Runs common programs once, so that their files are in the page cache that all clones share.
Task<void> warm_up(Guest& guest, std::string user) try {
  for (const char* script :
       {"/bin/true; cat /dev/null", "bash -l -c true",
        "echo : | TERM=xterm-256color HISTFILE=/dev/null bash -i -l", "python3 -c pass"}) {
    co_await run_to_end(guest,
                        {.process = "warm-up", .argv = {"/bin/sh", "-c", script}, .user = user});
  }
} catch (const Failure& failure) {
  // An image need not have a shell, but it must have its user.
  if (failure.code() != Errc::not_found && failure.code() != Errc::forbidden) throw;
}

Task<void> boot_and_save(Runtime runtime, Vmm& vmm, const BaseSnapshotPlan& plan, Path folder) {
  std::shared_ptr<Machine> machine;
  std::shared_ptr<Guest> guest;
  const auto boot = [&]() -> Task<void> {
    machine = co_await vmm.boot(folder, plan.size, BootPurpose::image);
    co_await machine->resume();
    const std::string nobody = make_id("", runtime.clock.now(), random_bytes);
    guest = co_await machine->connect(identity_of(nobody, nobody));
    // Slow, and so done once for all clones. If it fails, each command's record says so.
    if (guest->keeps_record()) co_await error_from(discard(guest->call(protocol::SetRecord{true})));
    co_await warm_up(*guest, plan.user);
  };
  const auto pause = [&]() -> Task<void> {
    co_await guest->call(protocol::sync_op, Json::object(), {});
    co_await error_from(machine->freeze());  // Frozen, so that clones never share randomness.
    co_await machine->pause();
  };
  co_await runtime.clock.within(plan.boot_timeout, boot(), boot_timed_out(plan.boot_timeout));
  std::vector<TemplateService> services = plan.services;
  for (TemplateService& service : services) {
    if (service.user.empty()) service.user = plan.user;
  }
  co_await start_services(runtime.clock, *guest, services, plan.boot_timeout);
  co_await runtime.clock.within(plan.boot_timeout, pause(), boot_timed_out(plan.boot_timeout));
  // No timeout here, since the save depends on the host's disk and not on the guest.
  co_await machine->save();
}

}  // namespace

Error boot_timed_out(Duration timeout) {
  return {Errc::operation_failed,
          fmt::format("the guest did not answer within {} s", timeout.count() / 1000),
          {{"reason", "boot_timeout"}}};
}

void link_boot_parts(const BootParts& parts, const Path& folder) {
  using namespace machine_file;
  const auto link = [&](const Path& file, const std::string& name) {
    if (!exists(folder / name)) share_file(file, folder / name);
  };
  link(parts.kernel / kernel, kernel);
  link(parts.kernel / modules, modules);
  link(parts.initramfs / initramfs, initramfs);
  for (std::size_t number = 0; number < parts.layers.size(); ++number)
    link(parts.layers[number], layer(number));
}

Task<void> make_base_snapshot(Runtime runtime, Vmm& vmm, BaseSnapshotPlan plan, Path folder,
                              int lock) {
  spdlog::info("Booting a guest to snapshot it ({} vCPU, {} MiB of memory, {} MiB of disk)",
               plan.size.vcpu, plan.size.memory_mib, plan.size.disk_mib);
  co_await run_recipe(runtime, {"disk",
                                embedded::disk_recipe(),
                                {folder / machine_file::disk, std::to_string(plan.size.disk_mib)},
                                lock});
  co_await blocking(runtime.pool, [&] { link_boot_parts(plan.parts, folder); });

  co_await finally(boot_and_save(runtime, vmm, plan, folder), vmm.halt(folder));

  co_await blocking(runtime.pool, [&] {
    using namespace machine_file;
    for (const char* name : {kernel, initramfs}) std::filesystem::remove(folder / name);
    for (const std::string& name : read_only_drives(folder)) std::filesystem::remove(folder / name);
    remove_process_files(folder);
  });
}

}  // namespace airlock
