#include "actors/runners/runners.hpp"

#include "actors/rules/transitions.hpp"
#include "actors/runners/capacity/sandbox_counts.hpp"

namespace airlock {
namespace {

constexpr Duration dismissal_poll_interval{5};

template <class Registry>
Task<void> run_and_retire(Registry& registry, std::string id) {
  const auto runner = registry.at(id);
  co_await runner->run();
  registry.erase(id);
}

template <class Runner, class State, class Helper>
void hand_to_runner(std::map<std::string, std::shared_ptr<Runner>>& registry,
                    const Services& services, Helper& helper, const State& state, ActorHold hold) {
  if (const auto found = registry.find(state.id); found != registry.end()) {
    found->second->observe(state, std::move(hold));
  } else if (Runner::has_work(state)) {
    registry.emplace(state.id, std::make_shared<Runner>(services, helper, state, std::move(hold)));
    spawn(services.runtime.io, run_and_retire(registry, state.id));
  }
  services.watchers.notify(state.id);
}

}  // namespace

void Runners::observe(const Sandbox& sandbox, ActorHold hold) {
  if (dismissed_.contains(sandbox.id)) return;
  services_.note_change(sandbox.id);
  hand_to_runner(sandboxes_, services_, host_, sandbox, std::move(hold));
  observe_at_rest(sandbox);
}

void Runners::observe(const Session& session, ActorHold hold) {
  if (dismissed_.contains(session.sandbox)) return;
  services_.note_change(session.sandbox);
  hand_to_runner(sessions_, services_, *this, session, std::move(hold));
  services_.watchers.notify(session.sandbox);
  if (session.end) host_.pool.note_command_end(session.sandbox);
}

void Runners::observe(const Operation& operation, ActorHold hold) {
  services_.note_change(operation.sandbox);
  if (operation.ended()) {
    unfinished_operations_.erase(operation.id);
  } else {
    unfinished_operations_[operation.id] = std::move(hold);
  }
  services_.watchers.notify(operation.id);
  services_.watchers.notify(operation.sandbox);
}

Task<GuestAccess> Runners::wait_for_link(std::string id, Predicate worth_waiting) {
  Watchers::Watch watch(services_.watchers, id);
  for (;; co_await watch.next_change()) {
    const auto found = sandboxes_.find(id);
    GuestAccess access = found != sandboxes_.end()
                             ? GuestAccess{found->second->sandbox(), found->second->guest()}
                             : GuestAccess{co_await services_.read<Sandbox>(id)};
    if (!worth_waiting(access.sandbox)) access.guest.reset();
    if (access.guest || !worth_waiting(access.sandbox)) co_return access;
  }
}

Task<GuestAccess> Runners::guest_of(std::string sandbox) {
  return wait_for_link(std::move(sandbox), runs_or_will_run);
}

Task<GuestAccess> Runners::guest_of(std::string sandbox, std::string incarnation) {
  return wait_for_link(std::move(sandbox), [incarnation](const Sandbox& state) {
    return !end_of_incarnation(state, incarnation);
  });
}

Task<GuestAccess> Runners::guest_on_this_server(std::string sandbox, std::string incarnation) {
  return wait_for_link(std::move(sandbox), [incarnation](const Sandbox& state) {
    return !end_of_incarnation(state, incarnation) && !is_system_suspended(state);
  });
}

Task<bool> Runners::deliver(std::string sandbox, std::string incarnation,
                            std::function<Task<Json>(Guest&)> call) {
  for (;;) {
    const GuestAccess access = co_await guest_of(sandbox, incarnation);
    if (!access.guest) co_return false;
    try {
      co_await call(*access.guest);
      co_return true;
    } catch (const Failure& failure) {
      if (failure.code() != Errc::link_lost) throw;
    }
  }
}

Task<void> Runners::provide_trust(const GuestAccess& access, Environment& variables) const {
  SandboxRunner* runner = sandbox_runner(access.sandbox.id);
  const std::shared_ptr<GuestTrust> trust = runner != nullptr ? runner->trust() : nullptr;
  if (trust && access.guest) co_await trust->provide(access.guest, variables);
}

void Runners::observe_at_rest(const Sandbox& sandbox) {
  idle_timers_.observe(sandbox);
  services_.sandbox_counts.observe(sandbox);
}

Task<void> Runners::dismiss(Sandbox sandbox) {
  dismissed_.insert(sandbox.id);
  idle_timers_.observe({.id = sandbox.id});
  services_.sandbox_counts.forget(sandbox);
  std::vector<std::string> leaving;
  for (const auto& [id, runner] : sessions_) {
    if (runner->session().sandbox != sandbox.id) continue;
    runner->leave();
    leaving.push_back(id);
  }
  services_.watchers.notify(sandbox.id);
  for (const std::string& id : leaving) {
    while (sessions_.contains(id)) co_await services_.runtime.clock.sleep(dismissal_poll_interval);
    services_.watchers.notify(id);
  }
}

void Runners::note_secrets_of(const std::string& tenant) const {
  for (const auto& [id, runner] : sandboxes_) runner->note_secrets_of(tenant);
}

std::vector<std::string> Runners::busy_sandboxes() const {
  std::vector<std::string> ids;
  ids.reserve(sandboxes_.size());
  for (const auto& [id, runner] : sandboxes_) ids.push_back(id);
  return ids;
}

SandboxRunner* Runners::sandbox_runner(const std::string& sandbox) const {
  const auto found = sandboxes_.find(sandbox);
  return found == sandboxes_.end() ? nullptr : found->second.get();
}

const SessionRunner* Runners::session_runner(const std::string& session) const {
  const auto found = sessions_.find(session);
  return found == sessions_.end() ? nullptr : found->second.get();
}

}  // namespace airlock
