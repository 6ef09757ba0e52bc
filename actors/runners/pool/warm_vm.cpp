#include "actors/runners/pool/warm_vm.hpp"

#include "images/base_snapshot.hpp"
#include "images/catalog/template_catalog.hpp"

namespace airlock {
namespace {

constexpr int rehearsed_commands = 3;

// The first command pays for page faults, and in emulation for translating the guest's code.
Task<void> run_throw_away_command(Guest& guest, std::string user) try {
  co_await run_to_end(guest,
                      {.process = "warm-up", .argv = {"/bin/true"}, .user = std::move(user)});
} catch (const Failure& failure) {
  // An image need not have the program.
  if (failure.code() != Errc::not_found && failure.code() != Errc::forbidden) throw;
}

// The link that replaces a cut one sets the clock too.
Task<void> set_clock_or_cut_link(std::shared_ptr<Guest> guest, const Clock& clock) {
  const std::chrono::nanoseconds now = clock.now().time_since_epoch();
  if (co_await error_from(discard(guest->call(protocol::SetClock{now.count()})))) guest->close();
}

}  // namespace

Task<void> WarmVm::prepare(const Services& services) {
  const Templates::Hold files = services.templates.hold(kind.template_name);
  const Release release = co_await services.templates.resolve(
      {.name = kind.template_name, .digest_prefix = kind.digest, .tenant = kind.tenant});
  const Path image = co_await services.templates.base_image(release, kind.size);

  const Path folder = services.data.sandboxes() / sandbox;
  const auto warm_up = [&]() -> Task<void> {
    co_await services.on_pool([&] { make_folder(services.data.pool() / sandbox); });
    co_await services.vmm.clone(image, folder);
    machine = co_await services.vmm.restore(folder);
    gate = co_await services.vmm.open_egress_sockets(folder);
    co_await machine->resume();
    guest = co_await machine->connect(identity_of(sandbox, incarnation));
    co_await run_throw_away_command(*guest, release.user);
    co_await machine->park();
    // A wake, and commands that follow another, take paths of their own through the guest.
    co_await wake(services);
    for (int run = 0; run < rehearsed_commands; ++run) {
      co_await run_throw_away_command(*guest, release.user);
    }
    co_await machine->park();
  };
  const Duration timeout = services.settings.boot_timeout;
  co_await services.runtime.clock.within(timeout, warm_up(), boot_timed_out(timeout));
}

Task<void> WarmVm::wake(const Services& services) {
  const auto resume_and_set_clock = [&]() -> Task<void> {
    co_await machine->resume();
    if (guest->is_open()) {
      // The agent serves requests in order, so no command can overtake this one.
      spawn(services.runtime.io, set_clock_or_cut_link(guest, services.runtime.clock));
    } else {
      guest = co_await machine->connect(identity_of(sandbox, incarnation));
    }
  };
  const Duration timeout = services.settings.boot_timeout;
  co_await services.runtime.clock.within(timeout, resume_and_set_clock(), boot_timed_out(timeout));
}

Task<void> WarmVm::remove(const Services& services) {
  guest.reset();
  machine.reset();
  gate.reset();
  co_await services.vmm.remove(services.data.sandboxes() / sandbox);
  co_await remove_warm_marks(services, {sandbox});
}

Task<void> remove_warm_marks(const Services& services, std::vector<std::string> sandboxes) {
  if (sandboxes.empty()) co_return;
  // A mark that a power cut brings back does no harm, so nothing is synced.
  co_await services.on_pool([&] {
    for (const std::string& id : sandboxes) std::filesystem::remove_all(services.data.pool() / id);
  });
}

Task<void> remove_unclaimed_vms(const Services& services) {
  const std::vector<std::string> marks =
      co_await services.on_pool([&] { return list_folder(services.data.pool()); });
  for (const std::string& id : marks) {
    if ((co_await services.read<Sandbox>(id)).exists()) continue;
    co_await services.vmm.remove(services.data.sandboxes() / id);
  }
  co_await remove_warm_marks(services, marks);
}

}  // namespace airlock
