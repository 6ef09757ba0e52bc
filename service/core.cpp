#include "service/core.hpp"

#include <spdlog/spdlog.h>

#include "actors/rules/transitions.hpp"
#include "actors/runners/capacity/sandbox_counts.hpp"
#include "actors/runners/cluster_seams.hpp"
#include "actors/runners/runners.hpp"
#include "actors/runners/shutdown.hpp"
#include "events/log/log_writer.hpp"
#include "network/dialer.hpp"
#include "projections/projector.hpp"
#include "service/access/token_requests.hpp"
#include "service/backup/backup_requests.hpp"
#include "service/chain_transfer.hpp"
#include "service/core_surroundings.hpp"
#include "service/files/file_requests.hpp"
#include "service/files/viewers.hpp"
#include "service/fleet/usage_requests.hpp"
#include "service/fleet/webhook_requests.hpp"
#include "service/fleet/webhook_senders.hpp"
#include "service/history/history_requests.hpp"
#include "service/history/record_requests.hpp"
#include "service/history/redaction_requests.hpp"
#include "service/history/retention.hpp"
#include "service/host/disk_use_requests.hpp"
#include "service/host/disk_watch.hpp"
#include "service/host/fleet_requests.hpp"
#include "service/host/memory_watch.hpp"
#include "service/host/pool_requests.hpp"
#include "service/host/pool_store.hpp"
#include "service/host/set_aside.hpp"
#include "service/host/sweep.hpp"
#include "service/internals.hpp"
#include "service/node_services.hpp"
#include "service/sandboxes/guest_requests.hpp"
#include "service/sandboxes/network_requests.hpp"
#include "service/sandboxes/port_requests.hpp"
#include "service/sandboxes/step_requests.hpp"
#include "service/secrets/secret_requests.hpp"
#include "service/secrets/vault_store.hpp"
#include "service/templates/template_requests.hpp"
#include "service/templates/template_store.hpp"
#include "service/volumes/volume_requests.hpp"

namespace airlock {

struct Core::Parts final : StateObserver {
  Parts(const CoreSurroundings& around, const CoreSettings& settings)
      : store(around.store),
        log(around.store, project),
        writer(log, around.log_executor),
        views(around.store),
        secrets(around.data.secrets()),
        vault(around.secret, secrets),
        watchers(around.runtime.io),
        entities({around.runtime, views, writer, *this}, around.scheduling),
        access(around.runtime, around.data, around.secret, entities),
        template_store(around.runtime, around.data, entities, around.templates),
        pool_store(around.runtime, around.data, entities, around.templates),
        vault_store(around.runtime, around.data, entities, vault),
        tenants(around.runtime.clock, access),
        services{{around.runtime, around.data, around.random, around.vmm, around.templates, log,
                  views, watchers},
                 settings,
                 around.host_room,
                 secrets,
                 vault,
                 entities,
                 access,
                 tenants,
                 sandbox_counts},
        tokens(services, tenants),
        capacity(services),
        pool(services, capacity),
        fleet(services, capacity),
        dialer(settings.egress, around.secret),
        runners(services, {pool, capacity, dialer}),
        disk_accounts(services, capacity),
        disk_watch(services, runners, disk_accounts),
        memory_watch(services, runners, capacity, pool),
        snapshots(services),
        gate(services, around.secret),
        sandboxes(services, gate, snapshots, runners, pool),
        sessions(services, gate, sandboxes, runners),
        viewers(services, capacity),
        context{services, gate,     sandboxes,      sessions, snapshots,
                runners,  disk_use, template_store, viewers},
        housekeeping(around.runtime.io, 1),
        retention(services, {around.store, around.log_executor, housekeeping}),
        disk_use(services, disk_accounts, retention),
        backups(context, {around.store, around.log_executor, housekeeping}),
        redactions(context, {around.store, around.log_executor, housekeeping}),
        chain_transfer(services, log, {around.store, around.log_executor, housekeeping}, runners),
        files(context),
        guests(context),
        history(services, around.store, around.log_executor, around.secret),
        network(context),
        secret_requests(context, vault_store),
        ports(context),
        steps(context),
        record(context),
        usage(context),
        events(services),
        webhook_senders(services, events, dialer, around.store, around.log_executor, around.secret),
        webhooks(context, tenants, webhook_senders),
        volumes(context, tenants),
        pools(services, pool, sandboxes, pool_store),
        templates(context, pools),
        node_services(services, chain_transfer, dialer,
                      {access, template_store, pool_store, vault_store}) {
    services.volumes = &volumes.keepers();
    log.keep_text_apart(around.random);
    catch_up_projections(around.store, log);
    access.load(views);
    template_store.load(views, log);
    pool_store.load(views);
    vault_store.load(views);
    vault.on_change = [this](const std::string& tenant) { runners.note_secrets_of(tenant); };
    access.on_tenant = [this](const Tenant& tenant) { webhook_senders.observe(tenant); };
  }

  void observe(const Sandbox& sandbox, ActorHold hold) override {
    runners.observe(sandbox, std::move(hold));
    disk_watch.observe(sandbox);
    memory_watch.note_sandbox();
    events.note_change(sandbox.tenant);
  }

  void observe(const Session& session, ActorHold hold) override {
    runners.observe(session, std::move(hold));
    disk_watch.observe(session);
    if (!session.in_guest()) events.note_change(session.tenant);
  }

  void observe(const Operation& operation, ActorHold hold) override {
    runners.observe(operation, std::move(hold));
  }

  KeyValueStore& store;
  EventLog log;
  LogWriter writer;
  Views views;
  SecretStore secrets;
  Vault vault;
  Watchers watchers;
  SandboxCounts sandbox_counts;
  Entities entities;
  AccessRecords access;
  TemplateStore template_store;
  PoolStore pool_store;
  VaultStore vault_store;
  TenantRequests tenants;
  Services services;
  TokenRequests tokens;
  Capacity capacity;
  WarmPool pool;
  FleetRequests fleet;
  Dialer dialer;
  Runners runners;
  DiskAccounts disk_accounts;
  DiskWatch disk_watch;
  MemoryWatch memory_watch;
  SnapshotRequests snapshots;
  IdempotencyGate gate;
  SandboxRequests sandboxes;
  SessionRequests sessions;
  Viewers viewers;
  RequestContext context;
  Semaphore housekeeping;
  Retention retention;
  DiskUseRequests disk_use;
  BackupRequests backups;
  RedactionRequests redactions;
  ChainTransfer chain_transfer;
  FileRequests files;
  GuestRequests guests;
  HistoryRequests history;
  NetworkRequests network;
  SecretRequests secret_requests;
  PortRequests ports;
  StepRequests steps;
  RecordRequests record;
  UsageRequests usage;
  FleetEvents events;
  WebhookSenders webhook_senders;
  WebhookRequests webhooks;
  VolumeRequests volumes;
  PoolRequests pools;
  TemplateRequests templates;
  NodeServices node_services;
};

Core::Core(const CoreSurroundings& surroundings, const CoreSettings& settings)
    : parts_(std::make_unique<Parts>(surroundings, settings)) {}

Core::~Core() = default;

Task<void> Core::take_over_host() {
  co_await set_aside_unaccounted_files(parts_->services, parts_->store);
  parts_->services.disk = &parts_->disk_accounts;
  spawn(runtime().io, parts_->disk_watch.run());
  spawn(runtime().io, parts_->memory_watch.run());
}

Task<void> Core::recover() {
  Services& services = parts_->services;
  co_await parts_->node_services.shared.recover();
  co_await parts_->tokens.recover();
  co_await parts_->backups.recover();
  co_await sweep_unreferenced_files(services);
  co_await parts_->pools.recover();
  std::vector<std::string> sandboxes;
  for (auto& id : co_await services.on_pool([&] { return services.views.live_sandbox_ids(); })) {
    const auto sandbox = co_await services.read<Sandbox>(id);
    if (SandboxRunner::has_work(sandbox) || is_system_suspended(sandbox)) {
      co_await services.entities.recall_sandbox(sandboxes.emplace_back(std::move(id)));
    } else {
      parts_->runners.observe_at_rest(sandbox);
    }
  }
  services.recovered = true;
  // Only now is it known how much room the adopted VMs take.
  parts_->capacity.open();
  for (const std::string& id : sandboxes) {
    const Revive revive{services.new_id_within(id, id_prefix::operation)};
    if (const auto error = co_await error_from(discard(services.entities.submit(id, revive, {})))) {
      spdlog::warn("{} stays suspended: {}", id, error->message);
    }
  }
  for (auto& id : co_await services.on_pool([&] { return services.views.live_session_ids(); })) {
    co_await services.entities.recall_session(std::move(id));
  }
  co_await parts_->templates.recover();
  co_await parts_->retention.start();
  spawn(services.runtime.io, parts_->redactions.finish());
  spawn(services.runtime.io,
        services.vmm.collect({services.data.sandboxes(), services.data.snapshots()}));
  parts_->pools.start();
  parts_->webhook_senders.start();
}

Task<void> Core::drain(bool suspend) {
  Services& services = parts_->services;
  services.draining = true;
  co_await parts_->pools.drain();
  co_await parts_->webhook_senders.stop();
  if (suspend) co_await suspend_all(services, parts_->runners);
}

std::optional<std::string> Core::obstacle() const {
  if (is_log_full_) return "the event log has no room on its disk";
  return parts_->services.draining ? "draining" : parts_->pools.obstacle();
}

const SandboxRequests& Core::sandboxes() const { return parts_->sandboxes; }

const SessionRequests& Core::sessions() const { return parts_->sessions; }

const SnapshotRequests& Core::snapshots() const { return parts_->snapshots; }

BackupRequests& Core::backups() const { return parts_->backups; }

const DiskUseRequests& Core::disk_use() const { return parts_->disk_use; }

FileRequests& Core::files() const { return parts_->files; }

GuestRequests& Core::guests() const { return parts_->guests; }

HistoryRequests& Core::history() const { return parts_->history; }

NetworkRequests& Core::network() const { return parts_->network; }

PoolRequests& Core::pools() const { return parts_->pools; }

PortRequests& Core::ports() const { return parts_->ports; }

RedactionRequests& Core::redactions() const { return parts_->redactions; }
const SecretRequests& Core::secrets() const { return parts_->secret_requests; }
const RecordRequests& Core::record() const { return parts_->record; }
const StepRequests& Core::steps() const { return parts_->steps; }
TenantRequests& Core::tenants() const { return parts_->tenants; }
const TokenRequests& Core::tokens() const { return parts_->tokens; }
const FleetRequests& Core::fleet() const { return parts_->fleet; }
const FleetEvents& Core::events() const { return parts_->events; }
const UsageRequests& Core::usage() const { return parts_->usage; }
const WebhookRequests& Core::webhooks() const { return parts_->webhooks; }
VolumeRequests& Core::volumes() const { return parts_->volumes; }
TemplateRequests& Core::templates() const { return parts_->templates; }

std::string Core::node_name() const {
  const SandboxRegistry* registry = parts_->services.registry;
  return registry != nullptr ? registry->node_name() : "local";
}

NodeServices& Core::node_services() const { return parts_->node_services; }

const Runtime& Core::runtime() const { return parts_->services.runtime; }

bool Core::step_actors() { return parts_->entities.step(); }

void Core::stop_actors() { parts_->entities.stop(); }

}  // namespace airlock
