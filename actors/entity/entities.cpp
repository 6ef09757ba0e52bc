#include "actors/entity/entities.hpp"

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "actors/entity/entity_actor.hpp"
#include "actors/entity/loop_scheduler.hpp"

namespace airlock {
namespace {

struct ActorConfig : caf::actor_system_config {
  ActorConfig(const Executor& io, ActorScheduling scheduling) {
    const auto loop = scheduling == ActorScheduling::stepped ? std::nullopt : std::optional(io);
    module_factories.emplace_back(
        [loop](caf::actor_system& actors) { return new LoopScheduler(actors, loop); });
  }
};

}  // namespace

struct Entities::System final : ActorHost {
  System(Surroundings around, ActorScheduling scheduling)
      : surroundings_(std::move(around)),
        config_(surroundings_.runtime.io, scheduling),
        actors_(config_) {}

  [[nodiscard]] const Surroundings& surroundings() const override { return surroundings_; }

  template <class State>
  void send(const std::string& id, Submit<State> submit) {
    if (const EntityHandle<State> actor = actor_of<State>(id)) {
      caf::anon_send(actor, std::move(submit));
    }
  }

  template <class State>
  Task<State> ask(std::string id, std::vector<CommandOf<State>> commands, PendingAppend pending) {
    co_return *co_await await_callback<SharedState<State>>([&](Callback<SharedState<State>> reply) {
      send<State>(id, {std::move(commands), std::move(pending), std::move(reply)});
    });
  }

  void forward(PendingAppend pending, Callback<Done> done) override {
    if (pending.delegations.empty()) {
      return surroundings_.writer.append(std::move(pending.events), std::move(done));
    }
    Delegation next = std::move(pending.delegations.front());
    pending.delegations.erase(pending.delegations.begin());
    const auto reply = [done = std::move(done)](const auto& result) {
      done(result.error() != nullptr ? Result<Done>(*result.error()) : Done{});
    };
    if (auto* commands = std::get_if<std::vector<OperationCommand>>(&next.commands)) {
      send<Operation>(next.id, {std::move(*commands), std::move(pending), reply});
    } else {
      send<Session>(next.id, {std::get<std::vector<SessionCommand>>(std::move(next.commands)),
                              std::move(pending), reply});
    }
  }

  void forget(const std::string& id, caf::actor_id actor) override {
    const std::lock_guard lock(mutex_);
    const auto found = directory_.find(id);
    if (found != directory_.end() && found->second.id() == actor) directory_.erase(found);
  }

  bool step() { return scheduler().step(); }

  void stop() {
    scheduler().leave_loop();
    std::unique_lock lock(mutex_);
    stopped_ = true;
    const auto addresses = std::exchange(directory_, {});
    lock.unlock();
    for (const auto& [id, address] : addresses)
      caf::anon_send_exit(address, caf::exit_reason::kill);
    // Another thread may be in the middle of scheduling one.
    while (actors_.registry().running() > 0) {
      if (!step()) std::this_thread::yield();
    }
  }

 private:
  LoopScheduler& scheduler() { return dynamic_cast<LoopScheduler&>(actors_.scheduler()); }

  // The directory's references are weak. An actor with work in hand is held by that work, so one
  // that is gone had none, and its successor cannot overlap with it.
  template <class State>
  EntityHandle<State> actor_of(const std::string& id) {
    const std::lock_guard lock(mutex_);
    if (stopped_) return {};
    caf::actor_addr& address = directory_[id];
    auto actor = caf::actor_cast<EntityHandle<State>>(address);
    if (!actor) {
      actor = actors_.spawn<EntityActor<State>, caf::lazy_init>(this, id);
      address = actor.address();
    }
    return actor;
  }

  Surroundings surroundings_;
  ActorConfig config_;
  caf::actor_system actors_;
  std::mutex mutex_;
  std::unordered_map<std::string, caf::actor_addr> directory_;
  bool stopped_ = false;
};

Entities::Entities(Surroundings surroundings, ActorScheduling scheduling)
    : system_(std::make_unique<System>(std::move(surroundings), scheduling)) {}

Entities::~Entities() = default;

Task<Sandbox> Entities::submit(std::string id, SandboxCommand command, Cause cause,
                               Events companions) {
  return system_->ask<Sandbox>(std::move(id), {std::move(command)},
                               {std::move(cause), std::move(companions)});
}

Task<Session> Entities::submit(std::string id, SessionCommand command, Cause cause) {
  return system_->ask<Session>(std::move(id), {std::move(command)}, {std::move(cause)});
}

Task<Session> Entities::submit_together(std::string id, std::vector<SessionCommand> commands) {
  return system_->ask<Session>(std::move(id), std::move(commands), {});
}

template <class State>
Task<State> Entities::record(std::string id, EntityChange<State> change) {
  return system_->ask<State>(std::move(id), std::move(change.facts),
                             {.cause = std::move(change.cause), .time = change.at});
}

template Task<Tenant> Entities::record(std::string, EntityChange<Tenant>);
template Task<ApiToken> Entities::record(std::string, EntityChange<ApiToken>);
template Task<TemplateRecord> Entities::record(std::string, EntityChange<TemplateRecord>);
template Task<PoolSetting> Entities::record(std::string, EntityChange<PoolSetting>);
template Task<Secret> Entities::record(std::string, EntityChange<Secret>);

Task<void> Entities::recall_sandbox(std::string id) {
  co_await system_->ask<Sandbox>(std::move(id), {}, {});
}

Task<void> Entities::recall_session(std::string id) {
  co_await system_->ask<Session>(std::move(id), {}, {});
}

bool Entities::step() { return system_->step(); }

void Entities::stop() { system_->stop(); }

}  // namespace airlock
