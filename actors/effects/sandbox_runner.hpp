#pragma once

#include "actors/effects/warm_pool.hpp"
#include "actors/services.hpp"

namespace airlock {

/// Carries out whatever effect one sandbox's committed state calls for, and reports the outcome to
/// its actor. It starts from the state and from what exists on the host, so it is also recovery.
class SandboxRunner {
 public:
  SandboxRunner(const Services& services, WarmPool& pool, Sandbox sandbox, ActorHold hold);

  static bool has_work(const Sandbox& sandbox);

  /// Returns once the sandbox has no work left.
  Task<void> run();

  /// A change of phase cancels the effect in progress.
  void observe(Sandbox sandbox, ActorHold hold);

  [[nodiscard]] const Sandbox& sandbox() const { return sandbox_; }
  /// Null unless the sandbox is running and its link is open. Watchers of the sandbox hear of
  /// each new link.
  [[nodiscard]] std::shared_ptr<Guest> guest() const;

 private:
  Task<void> carry_out();
  Task<void> create();
  Task<void> start_from_template(Provision& provision);
  Task<void> start_from_image(Path image);
  Task<void> keep_linked();
  Task<void> link_until_cut();
  Task<void> remove();
  Task<void> link();
  Task<void> report(SandboxCommand outcome);
  void let_go();

  const Services& services_;
  WarmPool& pool_;
  Sandbox sandbox_;
  ActorHold hold_;
  Path folder_;
  asio::cancellation_signal interrupt_;
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<Guest> guest_;
  std::optional<Reason> death_;  ///< Kept until it has been reported.
};

}  // namespace airlock
