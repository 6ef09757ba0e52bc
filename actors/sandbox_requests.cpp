#include "actors/sandbox_requests.hpp"

#include <fmt/core.h>

namespace airlock {
namespace {

constexpr int vcpu_max = 32;
constexpr int disk_mib_max = 128 * 1024;

void require_in_range(const char* name, std::optional<int> value, int least, int most) {
  if (!value || (*value >= least && *value <= most)) return;
  throw Failure(Errc::invalid_request, fmt::format("{} must be from {} to {}", name, least, most),
                {{"field", std::string("resources.") + name}});
}

}  // namespace

std::vector<std::string> names_in(const Environment& env) {
  std::vector<std::string> names;
  names.reserve(env.size());
  for (const auto& [name, value] : env) names.push_back(name);
  return names;
}

Task<Accepted> SandboxRequests::create(Caller caller, std::optional<Idempotency> idempotency,
                                       SandboxSpec spec, Environment env) const {
  std::ignore = TemplateReference::parse(spec.template_reference);
  require_in_range("vcpu", spec.size.vcpu, 1, vcpu_max);
  require_in_range("memory_mib", spec.size.memory_mib, memory_mib_min,
                   services_.settings.memory_mib_max);
  require_in_range("disk_mib", spec.size.disk_mib, 1, disk_mib_max);
  spec.env_names = names_in(env);

  const std::string id = services_.new_id(id_prefix::sandbox);
  const CreateSandbox command{{caller.tenant, std::move(spec), services_.new_id("")},
                              services_.new_id_within(id, id_prefix::operation)};
  const auto commit = [&](Events claim) -> Task<void> {
    if (!env.empty()) co_await services_.on_pool([&] { services_.secrets.put(id, id, env); });
    const std::optional<Error> error = co_await error_from(
        discard(services_.entities.submit(id, command, caller.cause, std::move(claim))));
    if (!error) co_return;
    if (!env.empty() && !may_have_been_stored(*error)) {
      co_await services_.on_pool([&] { services_.secrets.erase_all_of(id); });
    }
    throw Failure(*error);
  };
  const KeyClaimed claim = co_await gate_.once(caller, std::move(idempotency),
                                               {.sandbox = id, .made = command.operation}, commit);
  co_return Accepted{claim.sandbox, claim.made};
}

Task<Accepted> SandboxRequests::request(Caller caller, std::optional<Idempotency> idempotency,
                                        std::string sandbox, OperationKind kind) const {
  const RequestOperation command{services_.new_id_within(sandbox, id_prefix::operation), kind};
  const auto commit = [&](Events claim) -> Task<void> {
    co_await get(caller, sandbox);
    co_await services_.entities.submit(sandbox, command, caller.cause, std::move(claim));
  };
  const KeyClaimed claim = co_await gate_.once(
      caller, std::move(idempotency), {.sandbox = sandbox, .made = command.operation}, commit);
  co_return Accepted{claim.sandbox, claim.made};
}

Task<Sandbox> SandboxRequests::get(Caller caller, std::string id) const {
  auto sandbox = co_await services_.read<Sandbox>(id);
  if (!sandbox.exists() || sandbox.tenant != caller.tenant) throw Failure(no_such_sandbox(id));
  co_return sandbox;
}

Task<Page<Sandbox>> SandboxRequests::list(Caller caller, PageRequest page) const {
  co_return co_await services_.on_pool(
      [&] { return services_.views.sandboxes(caller.tenant, page); });
}

Task<Operation> SandboxRequests::read_operation(const Caller& caller, const std::string& id) const {
  auto found = co_await services_.read<Operation>(id);
  if (!found.exists() || found.tenant != caller.tenant) {
    throw Failure(Errc::not_found, "there is no operation " + id);
  }
  co_return found;
}

Task<Operation> SandboxRequests::operation(Caller caller, std::string id, Duration patience) const {
  Operation found;
  co_await watch(id, patience, [&]() -> Task<bool> {
    found = co_await read_operation(caller, id);
    co_return found.ended();
  });
  co_return found;
}

Task<Events> SandboxRequests::operation_events(Caller caller, std::string id,
                                               std::uint64_t sequence, Duration patience) const {
  Events events;
  co_await watch(id, patience, [&]() -> Task<bool> {
    const bool ended = (co_await read_operation(caller, id)).ended();
    events = co_await services_.on_pool([&] { return services_.log.read_stream(id, sequence); });
    co_return ended || !events.empty();
  });
  co_return events;
}

Task<void> SandboxRequests::watch(std::string id, Duration patience,
                                  std::function<Task<bool>()> look) const {
  Watchers::Watch changes(services_.watchers, id);
  if (co_await look() || patience <= Duration::zero()) co_return;
  const auto keep_looking = [&]() -> Task<void> {
    do {
      co_await changes.next_change();
    } while (!co_await look());
  };
  co_await services_.runtime.clock.finishes_within(patience, keep_looking());
}

}  // namespace airlock
