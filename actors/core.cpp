#include "actors/core.hpp"

#include "actors/effects/runners.hpp"
#include "projections/projector.hpp"

namespace airlock {

struct Core::Parts {
  Parts(const CoreSurroundings& around, const CoreSettings& settings)
      : log(around.store, project),
        writer(log, around.log_executor),
        views(around.store),
        secrets(around.data.secrets()),
        watchers(around.runtime.io),
        entities({around.runtime, log, writer, runners}, around.scheduling),
        services{around.runtime, settings,         around.data, around.random,
                 around.vmm,     around.templates, log,         views,
                 secrets,        entities,         watchers},
        pool(services),
        runners(services, pool),
        gate(services, around.secret),
        sandboxes(services, gate),
        sessions(services, gate, sandboxes, runners) {
    catch_up_projections(around.store, log);
  }

  EventLog log;
  LogWriter writer;
  Views views;
  SecretStore secrets;
  Watchers watchers;
  Entities entities;
  Services services;
  WarmPool pool;
  Runners runners;
  IdempotencyGate gate;
  SandboxRequests sandboxes;
  SessionRequests sessions;
  bool draining = false;
};

Core::Core(const CoreSurroundings& surroundings, const CoreSettings& settings)
    : parts_(std::make_unique<Parts>(surroundings, settings)) {}

Core::~Core() = default;

Task<void> Core::recover() {
  const Services& services = parts_->services;
  co_await services.on_pool([&] {
    // Values are stored before the event that names them, and a crash can come in between.
    for (const std::string& id : services.secrets.sandboxes()) {
      if (!services.views.find<Sandbox>(id).exists()) services.secrets.erase_all_of(id);
    }
  });
  for (auto& id : co_await services.on_pool([&] { return services.views.live_sandbox_ids(); })) {
    co_await services.entities.recall_sandbox(std::move(id));
  }
  for (auto& id : co_await services.on_pool([&] { return services.views.live_session_ids(); })) {
    co_await services.entities.recall_session(std::move(id));
  }
  spawn(services.runtime.io, parts_->pool.maintain());
}

Task<void> Core::drain() {
  parts_->draining = true;
  co_await parts_->pool.drain();
}

std::optional<std::string> Core::obstacle() const {
  return parts_->draining ? "draining" : parts_->pool.obstacle();
}

const SandboxRequests& Core::sandboxes() const { return parts_->sandboxes; }

const SessionRequests& Core::sessions() const { return parts_->sessions; }

std::vector<Release> Core::templates() const { return parts_->services.templates.releases(); }

OutputReader Core::read_output(const Session& session, std::uint64_t offset) const {
  return {parts_->services.data.output(session.sandbox, session.id), offset};
}

const Runtime& Core::runtime() const { return parts_->services.runtime; }

bool Core::step_actors() { return parts_->entities.step(); }

void Core::stop_actors() { parts_->entities.stop(); }

}  // namespace airlock
