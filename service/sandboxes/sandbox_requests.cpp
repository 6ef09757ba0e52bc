#include "service/sandboxes/sandbox_requests.hpp"

#include <fmt/core.h>

#include "actors/runners/capacity/sandbox_counts.hpp"
#include "actors/runners/cluster_seams.hpp"
#include "actors/runners/forks.hpp"
#include "actors/runners/runners.hpp"
#include "actors/runners/vault.hpp"
#include "images/catalog/template_catalog.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/host/limit_operations.hpp"
#include "service/internals.hpp"
#include "service/sandboxes/copy_settings.hpp"
#include "service/sandboxes/network_checks.hpp"
#include "service/sandboxes/network_settings.hpp"
#include "service/volumes/volume_mounts.hpp"

namespace airlock {
namespace {

constexpr int vcpu_max = 32;
constexpr int disk_mib_max = 128 * 1024;

void require_quantity(const char* name, std::optional<int> value, int least, int most) {
  if (!value || (*value >= least && *value <= most)) return;
  throw Failure(Errc::invalid_request, fmt::format("{} must be from {} to {}", name, least, most),
                {{"field", std::string("resources.") + name}});
}

Task<SandboxCounts::Reservation> reserve_sandboxes(const Services& services, std::string tenant,
                                                   std::int64_t count) {
  SandboxCounts::Reservation places =
      services.sandbox_counts.reserve(tenant, count, services.tenants.limits_of(tenant).sandboxes);
  if (services.quotas != nullptr && count > 0)
    co_await services.quotas->confirm_sandboxes(tenant, count);
  co_return places;
}

/// Null for a stock template, or an unknown one.
const TemplateRecord* record_of_template(const Services& services, const std::string& tenant,
                                         const std::string& reference) {
  const TemplateCatalog* catalog = services.templates.catalog();
  if (catalog == nullptr) return nullptr;
  return catalog->find_owner({tenant, TemplateReference::parse(reference).name});
}

struct Resolution {
  Condition changed;
  bool has_ended = false;
  std::optional<Error> error;
};

Task<void> resolve_into(std::shared_ptr<Resolution> resolution, Templates& templates,
                        TemplateReference reference, RequestedSize size) {
  const auto prepare = [&]() -> Task<void> {
    const Templates::Hold files = templates.hold(reference.name);
    const Release release = co_await templates.resolve(reference);
    co_await templates.base_image(release, size.over(release.default_size));
  };
  resolution->error = co_await error_from(prepare());
  resolution->has_ended = true;
  resolution->changed.notify();
}

}  // namespace

Error guest_not_ready() { return {Errc::not_ready, "the guest has not answered yet; try again"}; }

void SandboxRequests::require_in_range(const RequestedSize& size) const {
  require_quantity("vcpu", size.vcpu, 1, vcpu_max);
  require_quantity("memory_mib", size.memory_mib, memory_mib_min,
                   services_.settings.memory_mib_max);
  require_quantity("disk_mib", size.disk_mib, 1, disk_mib_max);
}

void SandboxRequests::require_steps_possible() const {
  if (services_.log.keeps_text_apart()) return;
  throw Failure(Errc::failed_precondition,
                "steps and periodic snapshots need all nodes upgraded from Airlock 0.1.0");
}

std::optional<Error> SandboxRequests::overload(const Caller& caller) const {
  return gate_.queue().refusal(caller.tenant);
}

std::string SandboxRequests::key_stream(const Caller& caller, const std::string& scoped_key) const {
  return gate_.stream_of(caller.tenant, scoped_key);
}

bool SandboxRequests::has_network() const { return !services_.vmm.why_no_network(); }

bool SandboxRequests::knows_template(const Caller& caller, const std::string& name) const {
  const TemplateCatalog* catalog = services_.templates.catalog();
  return is_stock_name(name) ||
         (catalog != nullptr && catalog->has({.name = name, .tenant = caller.tenant}));
}

IdlePolicy SandboxRequests::idle_policy_of_template(const Caller& caller,
                                                    const std::string& reference) const {
  const TemplateRecord* record = record_of_template(services_, caller.tenant, reference);
  return record != nullptr && record->idle_policy ? *record->idle_policy : IdlePolicy::standard();
}

Task<void> SandboxRequests::await_template(Caller caller, SandboxSpec spec,
                                           Duration time_limit) const {
  require_in_range(spec.size);
  const std::string& reference = spec.template_reference;
  const auto resolution = std::make_shared<Resolution>(Condition(services_.runtime.io));
  spawn(services_.runtime.io,
        resolve_into(resolution, services_.templates,
                     TemplateReference::parse(reference, caller.tenant), spec.size));
  co_await services_.runtime.clock.within(
      time_limit, resolution->changed.until([&] { return resolution->has_ended; }),
      {Errc::not_ready, "this host is preparing the template " + reference +
                            " for its first use, which can take minutes; try again"});
  if (const std::optional<Error>& error = resolution->error) {
    const bool lacks_release = reason_from(*error, "").code == "template_release_not_found";
    throw Failure(lacks_release ? Errc::not_found : error->code, error->message);
  }
}

Task<Accepted> SandboxRequests::create(Caller caller, std::optional<Idempotency> idempotency,
                                       SandboxSpec spec, Environment env,
                                       CreateOptions options) const {
  const std::optional<std::string>& snapshot = options.snapshot;
  if (!snapshot) std::ignore = TemplateReference::parse(spec.template_reference);
  require_in_range(spec.size);
  require_network_for(services_, spec.network, spec.secrets);
  summarize_into(spec.network, options.private_network, services_);
  spec.env_names = names_in(env);
  if (spec.lifetime.hard_ms) require_upgraded_nodes(services_, "lifetimes");
  if (spec.wakes_after_loss) require_upgraded_nodes(services_, "wake_after_loss");

  const CommitQueue::Permit permit = co_await gate_.queue().acquire(caller.tenant);
  std::unique_ptr<WarmPool::Offer> warm;
  if (!snapshot && !options.id)
    warm = co_await pool_.offer(caller.tenant, spec.template_reference, spec.size);
  if (warm) options.id = warm->sandbox();
  const std::string id = options.id ? *options.id : services_.new_id(id_prefix::sandbox);
  const std::string incarnation = warm ? warm->incarnation() : services_.new_id("");
  const CreateSandbox command{
      {caller.tenant, std::move(spec), incarnation},
      services_.new_id_within(id, id_prefix::operation),
      options.deletes_on_failure ? services_.new_id_within(id, id_prefix::operation) : ""};
  const auto commit = [&](Events claim) -> Task<void> {
    services_.require_serving();
    runners_.capacity().require_place_in_queue(
        command.created.spec.size.over({.memory_mib = memory_mib_min}), Capacity::Priority::create);
    const SandboxCounts::Reservation place =
        co_await reserve_sandboxes(services_, caller.tenant, 1);
    co_await services_.require_disk_room();
    co_await services_.require_disk_share(command.created.spec.builds_for.value_or(caller.tenant),
                                          DiskClaim::create);
    if (warm) warm->accept();
    const std::optional<Error> error =
        co_await error_from(commit_creation(caller, id, command, env, options, std::move(claim)));
    if (!error && warm) warm->confirm();
    if (!error) co_return;
    if (!may_have_been_stored(*error)) {
      if (snapshot) co_await services_.vmm.remove(services_.data.start_images() / id);
      co_await services_.on_pool([&] { services_.secrets.erase_all_of(id); });
    }
    throw Failure(*error);
  };
  const KeyClaimed claim = co_await gate_.once(caller, std::move(idempotency),
                                               {.sandbox = id, .made = command.operation}, commit);
  co_return Accepted{claim.sandbox, claim.made};
}

Task<void> SandboxRequests::commit_creation(Caller caller, std::string id, CreateSandbox command,
                                            Environment env, CreateOptions options,
                                            Events claim) const {
  if (const std::optional<std::string>& snapshot = options.snapshot) {
    const Snapshot source = co_await snapshots_.get(caller, std::nullopt, *snapshot);
    const std::optional<Error> error = co_await error_from(services_.vmm.share(
        services_.data.snapshots() / source.id, services_.data.start_images() / id));
    co_await snapshots_.get(caller, std::nullopt,
                            *snapshot);  // It may have been deleted meanwhile.
    if (error) throw Failure(*error);
    command.created.spec.template_reference = source.template_reference;
    command.created.ancestry = co_await ancestry_from(services_, source.sandbox, source.provision);
    command.created.ancestry->snapshot = source.id;
    command.created.ancestry->disk_only = options.disk_only || source.is_disk_only();
    if (source.step) command.created.ancestry->step = source.step->number;
    co_await keep_settings_of(services_, source, options, command.created.spec);
    require_network_for(services_, command.created.spec.network, {});
    if (!options.volumes)
      options.volumes = (co_await services_.read<Sandbox>(source.sandbox)).spec.volumes;
  }
  SandboxSpec& spec = command.created.spec;
  if (options.volumes)
    spec.volumes = co_await resolve_mounts(services_, caller.tenant, std::move(*options.volumes));
  const TemplateRecord* record =
      record_of_template(services_, caller.tenant, spec.template_reference);
  StepPolicy usual{services_.tenants.settings_of(caller.tenant).takes_steps};
  if (record != nullptr) usual.follows_work = record->takes_steps.value_or(usual.follows_work);
  spec.steps = options.steps.over(usual);
  if (spec.steps != StepPolicy{}) require_steps_possible();
  Sandbox future{
      .id = id, .tenant = caller.tenant, .spec = spec, .ancestry = command.created.ancestry};
  if (!spec.network && !future.ancestry && !spec.secrets.empty() && record != nullptr)
    future.spec.network = record->network;
  const Vault::SharedNetwork offer = co_await prepare_network(
      services_, runners_.dialer(), std::move(future),
      {spec.network.value_or(NetworkPolicy{}), spec.secrets, spec.egress_profiles},
      std::move(options.private_network));
  if (!env.empty()) co_await services_.on_pool([&] { services_.secrets.put(id, id, env); });
  SandboxRegistry::NewSandbox new_sandbox{id, caller.tenant,
                                          command.created.spec.template_reference,
                                          claim.empty() ? "" : claim.front().stream};
  co_await enrolled(
      services_.registry, std::move(new_sandbox),
      discard(services_.entities.submit(id, std::move(command), caller.cause, std::move(claim))));
}

template <class Command>
Task<Accepted> SandboxRequests::submit_once(Caller caller, std::optional<Idempotency> idempotency,
                                            std::string sandbox, std::string operation,
                                            Command command,
                                            std::function<Task<void>()> prepare) const {
  const auto commit = [&](Events claim) -> Task<void> {
    co_await get(caller, sandbox);
    services_.require_serving();
    if (prepare) co_await prepare();
    std::int64_t children = 0;
    if constexpr (std::same_as<Command, RequestOperation>)
      children = std::ssize(command.operation.children);
    const SandboxCounts::Reservation places =
        co_await reserve_sandboxes(services_, caller.tenant, children);
    co_await services_.entities.submit(sandbox, command, caller.cause, std::move(claim));
  };
  const CommitQueue::Permit permit = co_await gate_.queue().acquire(caller.tenant, sandbox);
  const KeyClaimed claim = co_await gate_.once(caller, std::move(idempotency),
                                               {.sandbox = sandbox, .made = operation}, commit);
  co_return Accepted{claim.sandbox, claim.made};
}

Task<Accepted> SandboxRequests::fork(Caller caller, std::optional<Idempotency> idempotency,
                                     std::string sandbox, OperationRequest asked) const {
  if (asked.children_take_steps.value_or(false)) require_steps_possible();
  const OperationQueued operation = plan_fork(services_, sandbox, asked);
  const auto prepare = [&]() -> Task<void> {
    co_await require_fitting_children(services_, co_await get(caller, sandbox), asked);
    if (operation.sets_variables)
      co_await store_variables_of_children(services_, sandbox, operation, asked.child_variables);
  };
  Accepted accepted;
  const auto submit = [&]() -> Task<void> {
    accepted = co_await submit_once(caller, idempotency, sandbox, operation.operation,
                                    RequestOperation{operation}, prepare);
  };
  const std::optional<Error> error = co_await error_from(submit());
  if (operation.sets_variables && (!error || !may_have_been_stored(*error)))
    spawn(services_.runtime.io,
          erase_variables_of_children(services_, sandbox, operation.operation));
  if (error) throw Failure(*error);
  co_return accepted;
}

Task<Accepted> SandboxRequests::request(Caller caller, std::optional<Idempotency> idempotency,
                                        std::string sandbox, OperationRequest asked) const {
  if (asked.kind == OperationKind::fork_sandbox)
    co_return co_await fork(caller, idempotency, sandbox, std::move(asked));
  OperationQueued operation{services_.new_id_within(sandbox, id_prefix::operation), asked.kind};
  if (asked.kind == OperationKind::checkpoint_sandbox) {
    if (is_id(asked.snapshot.value_or(""), id_prefix::snapshot)) {
      throw Failure(Errc::invalid_request, "a label may not look like an id", {{"field", "label"}});
    }
    operation.snapshot = services_.new_id_within(sandbox, id_prefix::snapshot);
    operation.label = asked.snapshot;
    operation.snapshot_name = asked.snapshot_name;
    operation.keeps_environment = asked.keeps_environment;
  } else if (asked.kind == OperationKind::rollback_sandbox) {
    operation.snapshot = asked.snapshot.value_or("");
    operation.restart = asked.restart;
    if (asked.keeps_present) operation.undo = services_.new_id_within(sandbox, id_prefix::snapshot);
  }
  operation.step = asked.step;
  operation.disk_only = asked.disk_only;
  if (asked.kind == OperationKind::start_sandbox || asked.kind == OperationKind::rollback_sandbox)
    operation.incarnation = services_.new_id("");
  co_return co_await submit_once(caller, idempotency, sandbox, operation.operation,
                                 RequestOperation{operation});
}

Task<Accepted> SandboxRequests::update(Caller caller, std::optional<Idempotency> idempotency,
                                       std::string sandbox, SandboxUpdated changes,
                                       PrivateNetwork private_network, StepChanges steps) const {
  if (steps.over({}) != StepPolicy{}) require_steps_possible();
  if (changes.size.disk_mib)
    throw Failure(Errc::invalid_request, "a disk cannot be resized",
                  {{"field", "resources.disk_mib"}});
  require_in_range(changes.size);
  const auto secrets = changes.secrets.value_or(std::vector<AttachedSecret>{});
  require_network_for(services_, changes.network, secrets);
  summarize_into(changes.network, private_network, services_);
  Vault::SharedNetwork offer;
  const auto prepare = [&]() -> Task<void> {
    if (!changes.network && !changes.inherits_network && !changes.secrets) co_return;
    Sandbox future = co_await get(caller, sandbox);
    evolve(future, changes, future.updated_at);
    offer = co_await prepare_network(services_, runners_.dialer(), std::move(future),
                                     {changes.network.value_or(NetworkPolicy{}), secrets},
                                     private_network);
  };
  const std::string operation = services_.new_id_within(sandbox, id_prefix::operation);
  const Accepted accepted = co_await submit_once(caller, idempotency, sandbox, operation,
                                                 UpdateSandbox{operation, changes, steps}, prepare);
  offer.reset();
  if (!changes.network && !changes.inherits_network) co_return accepted;
  // All that are not in use, since updates may overlap, and one that fails leaves its file too.
  const Path folder = services_.data.secrets() / sandbox;
  for (const std::string& file : co_await services_.on_pool([&] { return list_folder(folder); })) {
    if (is_id(file, "network_") && !services_.vault.offered(file))
      co_await erase_private_network(services_, sandbox, file);
  }
  co_return accepted;
}

Task<Accepted> SandboxRequests::set_idle_timeout(Caller caller,
                                                 std::optional<Idempotency> idempotency,
                                                 std::string sandbox, Duration timeout) const {
  const std::string operation = services_.new_id_within(sandbox, id_prefix::operation);
  co_return co_await submit_once(caller, idempotency, sandbox, operation,
                                 SetIdleTimeout{operation, timeout});
}

Task<Accepted> SandboxRequests::set_snapshot_interval(Caller caller,
                                                      std::optional<Idempotency> idempotency,
                                                      std::string sandbox,
                                                      Duration interval) const {
  require_steps_possible();
  const std::string operation = services_.new_id_within(sandbox, id_prefix::operation);
  co_return co_await submit_once(caller, idempotency, sandbox, operation,
                                 SetSnapshotInterval{operation, interval});
}

Task<Sandbox> SandboxRequests::set_timeout(Caller caller, std::string sandbox, Duration timeout,
                                           bool only_extends) const {
  co_await get(caller, sandbox);
  services_.require_serving();
  co_return co_await services_.entities.submit(sandbox, SetTimeout{timeout, only_extends},
                                               caller.cause);
}

Task<std::optional<Accepted>> SandboxRequests::connect(Caller caller, std::string sandbox,
                                                       ConnectRequest asked) const {
  require_in_range(asked.size);
  const ConnectSandbox command{services_.new_id_within(sandbox, id_prefix::operation),
                               services_.new_id(""), asked.timeout, asked.size, asked.keeps_memory};
  co_return co_await if_queued(
      co_await submit_once(caller, std::nullopt, sandbox, command.operation, command));
}

Task<std::optional<Accepted>> SandboxRequests::halt(Caller caller, std::string sandbox,
                                                    bool keeps_memory) const {
  const HaltSandbox command{services_.new_id_within(sandbox, id_prefix::operation), keeps_memory};
  co_return co_await if_queued(
      co_await submit_once(caller, std::nullopt, sandbox, command.operation, command));
}

Task<std::optional<Accepted>> SandboxRequests::if_queued(Accepted accepted) const {
  const bool is_queued = (co_await services_.read<Operation>(accepted.operation)).exists();
  co_return is_queued ? std::optional(std::move(accepted)) : std::nullopt;
}

Task<void> SandboxRequests::set_retention(Caller caller, std::string sandbox,
                                          RetentionSet retention) const {
  co_await get(caller, sandbox);
  services_.require_serving();
  co_await services_.entities.submit(sandbox, retention, caller.cause);
}

Task<Sandbox> SandboxRequests::use(Cause cause, std::string sandbox, Activity activity) const {
  services_.require_serving();
  const auto before = co_await services_.read<Sandbox>(sandbox);
  if (!before.exists()) throw Failure(sandbox_not_running(before));
  co_await services_.entities.submit(
      sandbox, UseSandbox{activity, services_.new_id_within(sandbox, id_prefix::operation)}, cause);
  GuestAccess access = co_await services_.runtime.clock.within(
      guest_timeout, runners_.guest_of(sandbox), guest_not_ready());
  if (!access.guest) throw Failure(sandbox_not_running(access.sandbox));
  co_return std::move(access.sandbox);
}

}  // namespace airlock
