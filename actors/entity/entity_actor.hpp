#pragma once

#include <caf/send.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <list>

#include "actors/entity/entity_protocol.hpp"
#include "actors/rules/operation_rules.hpp"
#include "actors/rules/session_rules.hpp"
#include "actors/rules/shared_rules.hpp"
#include "events/pending_fact.hpp"

namespace airlock {

/// What an actor needs from the system around it. Any thread may call these.
class ActorHost {
 public:
  virtual ~ActorHost() = default;
  [[nodiscard]] virtual const Entities::Surroundings& surroundings() const = 0;
  /// Passes the append to its next entity, or to the log if none is left.
  virtual void forward(PendingAppend pending, Callback<Done> done) = 0;
  virtual void forget(const std::string& id, caf::actor_id actor) = 0;
};

/// The actor of one entity. Its state is only ever the fold of its stream, which it loads from the
/// projections.
/// CAF ends it when its last handle goes, and the next command makes it anew.
template <class State>
class EntityActor final : public EntityHandle<State>::base {
  using Base = typename EntityHandle<State>::base;

 public:
  static constexpr std::size_t backlog_max = 4096;

  EntityActor(caf::actor_config& config, ActorHost* host, std::string id)
      : Base(config), host_(*host), id_(std::move(id)) {}

  typename Base::behavior_type make_behavior() override {
    return {[this](Submit<State>& submit) { on_submit(std::move(submit)); },
            [this](StreamLoaded<State>& loaded) { on_loaded(loaded.folded); },
            [this](AppendEnded& ended) { on_append_ended(ended.outcome); }};
  }

  void on_exit() override {
    host_.forget(id_, this->id());
    backlog_.clear();
  }

 private:
  void on_submit(Submit<State> submit) {
    if (backlog_.size() >= backlog_max) {
      return submit.reply(Error{Errc::rate_limited, "too many requests are waiting on " + id_});
    }
    backlog_.push_back(std::move(submit));
    proceed();
  }

  // CAF's own way to wait, `await`, slows down quadratically under a backlog.
  void proceed() {
    while (!waiting_ && !backlog_.empty()) {
      if (!state_ && !load_from_memory()) return load();
      Result<PendingAppend> pending = attempt([this] { return decide_on(backlog_.front()); });
      if (const Error* refusal = pending.error()) {
        answer(*refusal);
        continue;
      }
      waiting_ = true;
      host_.forward(std::move(pending.value()), [self = handle()](Result<Done> outcome) {
        caf::anon_send(self, AppendEnded{std::move(outcome)});
      });
    }
  }

  bool load_from_memory() {
    auto folded =
        attempt([this] { return host_.surroundings().views.load_from_memory<State>(id_); });
    if (folded.error() != nullptr || !folded.value()) return false;
    begin_with(std::move(*folded.value()));
    return true;
  }

  void begin_with(Folded<State> folded) {
    state_ = std::make_shared<State>(std::move(folded.state));
    sequence_ = folded.sequence;
    if (sequence_ > 0) publish();
  }

  void load() {
    waiting_ = true;
    const Entities::Surroundings& around = host_.surroundings();
    post(around.runtime.pool, [self = handle(), &views = around.views, id = id_] {
      caf::anon_send(self, StreamLoaded<State>{attempt([&] { return views.load<State>(id); })});
    });
  }

  void on_loaded(Result<Folded<State>>& folded) {
    waiting_ = false;
    if (const Error* error = folded.error()) {
      if (!backlog_.empty()) answer(*error);
    } else {
      begin_with(std::move(folded.value()));
    }
    proceed();
  }

  PendingAppend decide_on(Submit<State>& submit) {
    const Instant now = submit.pending.time.value_or(host_.surroundings().runtime.clock.now());
    PendingAppend pending = std::move(submit.pending);
    proposed_.reset();
    proposed_sequence_ = sequence_;
    for (const CommandOf<State>& command : submit.commands) {
      Decision<State> decision =
          std::move(decide(proposed_ ? *proposed_ : *state_, command, now).value());
      for (typename State::Fact& fact : decision.facts) {
        Event event{
            .stream = id_, .sequence = ++proposed_sequence_, .time = now, .cause = pending.cause};
        if (!proposed_) proposed_ = std::make_shared<State>(*state_);
        apply_fact(*proposed_, fact, now, pending.cause);
        event.sandbox = chain_of(*proposed_);
        attach_fact(std::move(fact), event);
        pending.events.push_back(std::move(event));
      }
      std::ranges::move(decision.delegations, std::back_inserter(pending.delegations));
    }
    return pending;
  }

  void on_append_ended(const Result<Done>& outcome) {
    waiting_ = false;
    if (const Error* error = outcome.error()) {
      state_.reset();  // The append may or may not have been stored.
      answer(*error);
      load();  // Reload at once: if it was stored, a runner has to hear of it.
    } else {
      if (proposed_) {
        state_ = std::move(proposed_);
        sequence_ = proposed_sequence_;
        publish();
      }
      answer(state_);
    }
    proceed();
  }

  void publish() {
    // Only sandboxes, sessions and operations have effects, and so an observer.
    if constexpr (requires(StateObserver& observer) { observer.observe(*state_, ActorHold()); }) {
      const Entities::Surroundings& around = host_.surroundings();
      post(around.runtime.io, [&observer = around.observer, state = state_,
                               hold = ActorHold(std::make_shared<EntityHandle<State>>(handle()))] {
        observer.observe(*state, hold);
      });
    }
  }

  void answer(Result<SharedState<State>> result) {
    const Callback<SharedState<State>> reply = std::move(backlog_.front().reply);
    backlog_.pop_front();
    reply(std::move(result));
  }

  static std::string chain_of(const State& state) {
    if constexpr (std::is_same_v<State, Sandbox> || std::is_same_v<State, Tenant>) {
      return state.id;
    } else if constexpr (std::is_same_v<State, ApiToken> || std::is_same_v<State, TemplateRecord> ||
                         std::is_same_v<State, Secret>) {
      return tenant_stream(state.tenant);
    } else if constexpr (std::is_same_v<State, PoolSetting>) {
      return tenant_stream(state.tenant().empty() ? default_tenant : state.tenant());
    } else {
      return state.sandbox;
    }
  }

  EntityHandle<State> handle() { return caf::actor_cast<EntityHandle<State>>(this); }

  ActorHost& host_;
  std::string id_;
  SharedState<State> state_;
  std::uint64_t sequence_ = 0;
  std::shared_ptr<State> proposed_;  ///< Null unless the append has events of this stream.
  std::uint64_t proposed_sequence_ = 0;
  std::list<Submit<State>> backlog_;  ///< The first is the one being handled.
  bool waiting_ = false;
};

}  // namespace airlock
