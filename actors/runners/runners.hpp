#pragma once

#include <map>

#include "actors/runners/idle_timers.hpp"
#include "actors/runners/sandbox_runner.hpp"
#include "actors/runners/session_runner.hpp"

namespace airlock {

struct GuestAccess {
  Sandbox sandbox;
  std::shared_ptr<Guest> guest;  ///< Null if the sandbox will not get a link.
};

/// Gives each sandbox and session a runner for as long as its state calls for effects.
class Runners final : public StateObserver {
 public:
  Runners(const Services& services, SharedHost host)
      : services_(services), host_(host), idle_timers_(services) {}

  void observe(const Sandbox& sandbox, ActorHold hold) override;
  void observe(const Session& session, ActorHold hold) override;
  void observe(const Operation& operation, ActorHold hold) override;

  /// Counts a sandbox that needs no runner, and sets its idle timer.
  void observe_at_rest(const Sandbox& sandbox);

  /// Forgets a sandbox at rest that has left the log, and waits until its runners have ended.
  /// Updates from its actors are ignored until welcome() is called for it.
  Task<void> dismiss(Sandbox sandbox);
  void welcome(const std::string& sandbox) { dismissed_.erase(sandbox); }

  [[nodiscard]] const Capacity& capacity() const { return host_.capacity; }
  [[nodiscard]] Dialer& dialer() const { return host_.dialer; }

  /// Has the gateways follow a change of the tenant's secrets.
  void note_secrets_of(const std::string& tenant) const;

  /// Waits until the sandbox runs and has a link, or will not run without another request.
  Task<GuestAccess> guest_of(std::string sandbox);

  /// Waits until the incarnation has a link, or has ended.
  Task<GuestAccess> guest_of(std::string sandbox, std::string incarnation);

  /// Like guest_of(), but does not wait for a sandbox that is suspended for a move or a shutdown.
  Task<GuestAccess> guest_on_this_server(std::string sandbox, std::string incarnation);

  /// Repeats `call` on each new link until one answers. False if the incarnation ends first.
  Task<bool> deliver(std::string sandbox, std::string incarnation,
                     std::function<Task<Json>(Guest&)> call);

  /// If the sandbox's gateway intercepts, does GuestTrust::provide() for a process about to start.
  Task<void> provide_trust(const GuestAccess& access, Environment& variables) const;

  /// The sandboxes that have a VM or are in a transition.
  [[nodiscard]] std::vector<std::string> busy_sandboxes() const;

  /// Null unless the sandbox is busy.
  [[nodiscard]] SandboxRunner* sandbox_runner(const std::string& sandbox) const;
  /// Null unless the session has a process in a guest.
  [[nodiscard]] const SessionRunner* session_runner(const std::string& session) const;

 private:
  template <class Runner>
  using Registry = std::map<std::string, std::shared_ptr<Runner>>;

  using Predicate = std::function<bool(const Sandbox&)>;

  Task<GuestAccess> wait_for_link(std::string id, Predicate worth_waiting);

  const Services& services_;
  SharedHost host_;
  IdleTimers idle_timers_;
  Registry<SandboxRunner> sandboxes_;
  Registry<SessionRunner> sessions_;
  std::set<std::string> dismissed_;
  std::map<std::string, ActorHold> unfinished_operations_;  ///< Keeps their actors loaded.
};

}  // namespace airlock
