// The requests of SandboxRequests that only read, or wait for a change.

#include "events/sandbox_status.hpp"
#include "images/catalog/template_catalog.hpp"
#include "service/internals.hpp"
#include "service/other_nodes.hpp"
#include "service/sandboxes/sandbox_requests.hpp"

namespace airlock {
namespace {

constexpr std::size_t lifecycle_links_per_read = 512;

}  // namespace

Task<Operation> SandboxRequests::outcome(Caller caller, Accepted accepted) const {
  Operation found;
  while (!found.ended())
    found = co_await operation(caller, accepted.operation, std::chrono::hours(1));
  if (found.error) throw Failure(*found.error);
  co_return found;
}

Task<LifecycleEvents> SandboxRequests::lifecycle_events(Caller caller, std::string sandbox,
                                                        std::uint64_t link,
                                                        Duration time_limit) const {
  LifecycleEvents found{.last_link = link};
  co_await watch(sandbox, time_limit, [&] {
    return services_.on_pool([&] {
      const auto state = services_.views.find<Sandbox>(sandbox);
      if (state.tenant != caller.tenant) throw Failure(no_such_sandbox(sandbox));
      const std::vector<Record> records =
          services_.log.read_chain(sandbox, found.last_link, lifecycle_links_per_read);
      for (const Record& record : records) {
        Event event = record.event();
        ++found.last_link;
        if (event.stream.starts_with(id_prefix::operation))
          found.events.emplace_back(found.last_link, std::move(event));
      }
      const bool read_all = records.size() < lifecycle_links_per_read;
      found.ended = read_all && !state.exists();
      return found.ended || !read_all || !found.events.empty();
    });
  });
  co_return found;
}

Task<Sandbox> SandboxRequests::get(Caller caller, std::string id) const {
  auto sandbox = co_await services_.read<Sandbox>(id);
  if (!sandbox.exists() || sandbox.tenant != caller.tenant ||
      (sandbox.spec.keeps_volume && !caller.sees_keepers)) {
    throw Failure(no_such_sandbox(id));
  }
  co_return sandbox;
}

Task<Sandbox> SandboxRequests::with_steps_taken(Caller caller, std::string id) const {
  Sandbox sandbox;
  std::optional<std::uint64_t> awaited;
  // As long as a guest may take to freeze and to answer, after which the step is skipped.
  co_await watch(id, 2 * services_.settings.boot_timeout, [&]() -> Task<bool> {
    sandbox = co_await services_.read<Sandbox>(id);
    if (sandbox.tenant != caller.tenant) throw Failure(no_such_sandbox(id));
    const Steps& steps = sandbox.steps;
    if (!awaited) awaited = steps.ever_due;
    co_return steps.ever_due - steps.due.size() >= *awaited ||
        public_phase(sandbox) != SandboxPhase::running;
  });
  co_return sandbox;
}

Task<Page<Sandbox>> SandboxRequests::list(Caller caller, PageRequest page,
                                          SandboxFilter filter) const {
  filter.hides_keepers = true;
  // A build's sandboxes never leave their node, so only this node's are listed.
  if (services_.other_nodes != nullptr && caller.tenant != builder_tenant) {
    co_return co_await services_.other_nodes->sandboxes(caller.tenant, page, filter);
  }
  co_return co_await services_.on_pool(
      [&] { return services_.views.sandboxes(caller.tenant, page, filter); });
}

Task<Operation> SandboxRequests::read_operation(const Caller& caller, const std::string& id) const {
  auto found = co_await services_.read<Operation>(id);
  if (!found.exists() || found.tenant != caller.tenant) {
    throw Failure(Errc::not_found, "there is no operation " + id);
  }
  co_return found;
}

Task<Operation> SandboxRequests::operation(Caller caller, std::string id,
                                           Duration time_limit) const {
  Operation found;
  co_await watch(id, time_limit, [&]() -> Task<bool> {
    found = co_await read_operation(caller, id);
    co_return found.ended();
  });
  co_return found;
}

Task<Events> SandboxRequests::operation_events(Caller caller, std::string id,
                                               std::uint64_t sequence, Duration time_limit) const {
  Events events;
  co_await watch(id, time_limit, [&]() -> Task<bool> {
    const bool ended = (co_await read_operation(caller, id)).ended();
    events = co_await services_.on_pool([&] { return services_.log.read_stream(id, sequence); });
    co_return ended || !events.empty();
  });
  co_return events;
}

Task<void> SandboxRequests::watch(std::string id, Duration time_limit,
                                  std::function<Task<bool>()> look) const {
  Watchers::Watch changes(services_.watchers, id);
  if (co_await look() || time_limit <= Duration::zero()) co_return;
  const auto keep_looking = [&]() -> Task<void> {
    do {
      co_await changes.next_change();
    } while (!co_await look());
  };
  co_await services_.runtime.clock.finishes_within(time_limit, keep_looking());
}

}  // namespace airlock
