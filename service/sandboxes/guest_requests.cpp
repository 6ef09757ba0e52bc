#include "service/sandboxes/guest_requests.hpp"

#include "actors/rules/transitions.hpp"
#include "actors/runners/runners.hpp"
#include "events/sandbox_status.hpp"
#include "service/internals.hpp"

namespace airlock {
namespace {

constexpr Duration sample_interval_min{1000};
// The CPU's load shows only between two samples.
constexpr Duration first_samples_interval{200};

}  // namespace

Task<protocol::Usage> GuestRequests::usage(Caller caller, std::string sandbox) const {
  const Sandbox state = co_await context_.sandboxes.get(caller, sandbox);
  if (public_phase(state) != SandboxPhase::running) throw Failure(sandbox_not_running(state));
  const auto ask = [&]() -> Task<protocol::Usage> {
    const GuestAccess access = co_await context_.runners.guest_of(sandbox);
    if (!access.guest) throw Failure(sandbox_not_running(access.sandbox));
    co_return (co_await access.guest->call(protocol::usage_op, Json::object(), {}))
        .get<protocol::Usage>();
  };
  co_return co_await context_.services.runtime.clock.within(
      SandboxRequests::guest_timeout, ask(), {Errc::conflict, "the guest does not answer"});
}

Task<std::vector<UsageSample>> GuestRequests::usage_history(Caller caller,
                                                            std::string sandbox) const {
  Clock& clock = context_.services.runtime.clock;
  co_await context_.sandboxes.get(caller, sandbox);
  for (std::optional<UsageSample> fresh;;) {
    SandboxRunner* runner = context_.runners.sandbox_runner(sandbox);
    if (runner == nullptr) co_return std::vector<UsageSample>{};
    if (fresh) runner->usage_history().add(*fresh);

    const std::deque<UsageSample>& samples = runner->usage_history().samples();
    const bool is_current =
        samples.size() > 1 && (fresh || clock.now() < samples.back().at + sample_interval_min);
    if (is_current || runner->sandbox().phase != SandboxPhase::running) {
      co_return std::vector(samples.begin(), samples.end());
    }
    if (fresh) co_await clock.sleep(first_samples_interval);
    const protocol::Usage used = co_await usage(caller, sandbox);
    fresh = {clock.now(), used};
  }
}

Task<Sandbox> GuestRequests::find(std::string sandbox) const {
  return context_.services.read<Sandbox>(std::move(sandbox));
}

Task<std::map<std::string, std::vector<std::string>>> GuestRequests::ids_by_tenant() const {
  const Services& services = context_.services;
  co_return co_await services.on_pool([&] { return services.views.live_sandbox_ids_by_tenant(); });
}

Task<Environment> GuestRequests::environment(Sandbox sandbox) const {
  const Services& services = context_.services;
  Environment variables = placeholder_variables(sandbox);
  if (!sandbox.spec.env_names.empty()) {
    variables.merge(
        co_await services.on_pool([&] { return services.secrets.get(sandbox.id, sandbox.id); }));
  }
  co_return variables;
}

Task<void> GuestRequests::add_trust(std::string sandbox, Environment& variables) const {
  const GuestAccess access = co_await context_.runners.guest_of(std::move(sandbox));
  co_await context_.runners.provide_trust(access, variables);
}

Task<void> GuestRequests::halt(std::string sandbox) const {
  Watchers::Watch watch(context_.services.watchers, sandbox);
  for (;; co_await watch.next_change()) {
    const SandboxRunner* runner = context_.runners.sandbox_runner(sandbox);
    if (runner != nullptr && is_running(runner->sandbox())) continue;
    const auto state = co_await context_.services.read<Sandbox>(sandbox);
    if (!is_running(state) && !is_in_transit(state)) co_return;
  }
}

}  // namespace airlock
