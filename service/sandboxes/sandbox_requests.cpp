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
#include "service/other_nodes.hpp"
#include "service/sandboxes/copy_settings.hpp"
#include "service/sandboxes/network_checks.hpp"
#include "service/volumes/volume_mounts.hpp"

namespace airlock {
namespace {

constexpr int vcpu_max = 32;
constexpr int disk_mib_max = 128 * 1024;

constexpr std::size_t lifecycle_links_per_read = 512;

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

/// Notes in `policy` what the log may know of its private part.
void summarize_into(std::optional<NetworkPolicy>& policy, const PrivateNetwork& settings,
                    const Services& services) {
  if (settings.is_empty()) return;
  PrivateNetworkSummary summary{services.new_id("network_")};
  for (const HeaderRules& rules : settings.rules) summary.rule_hosts.push_back(rules.host);
  if (const std::optional<SocksProxy>& proxy = settings.proxy) {
    summary.proxy = parse_destination(proxy->host).value();
    summary.proxy->ports = {proxy->port};
  }
  policy.value().private_part = std::move(summary);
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

void SandboxRequests::require_network_for(const std::optional<NetworkPolicy>& policy,
                                          const std::vector<AttachedSecret>& secrets) const {
  const std::optional<std::string> obstacle = services_.vmm.why_no_network();
  const bool allows = policy && (policy->allows_by_default || !policy->allow.empty());
  if (!obstacle || (!allows && secrets.empty())) return;
  throw Failure(Errc::failed_precondition, "this server's guests have no network: " + *obstacle);
}

void SandboxRequests::require_steps_possible() const {
  if (services_.log.keeps_text_apart()) return;
  throw Failure(Errc::failed_precondition,
                "steps and periodic snapshots need all nodes upgraded from Airlock 0.1.0");
}

Task<Vault::SharedNetwork> SandboxRequests::prepare_network(Sandbox sandbox, NetworkGrant asked,
                                                            PrivateNetwork private_network) const {
  const SandboxSpec& spec = sandbox.spec;
  for (const AttachedSecret& secret : spec.secrets) {
    if (std::ranges::count(spec.env_names, secret.variable) == 0) continue;
    throw Failure(Errc::invalid_request,
                  "the variable " + secret.variable + " is given both a value and a secret",
                  {{"field", "secrets"}});
  }
  const std::string& tenant = served_tenant(sandbox);
  require_grantable(services_, tenant, asked, &private_network);
  require_intercepted(resolve_gateway(grant_of(sandbox, services_.settings.egress),
                                      &private_network, services_.vault.secrets_of(tenant)));
  co_await require_public_servers(runners_.dialer(), asked.policy);
  if (private_network.is_empty()) co_return nullptr;
  const std::string& id = asked.policy.private_part.value().id;
  // The offer comes first, since it also keeps another update from erasing the file.
  Vault::SharedNetwork offer = services_.vault.offer(id, std::move(private_network));
  co_await services_.on_pool([&] { services_.vault.write(sandbox.id, id, *offer); });
  co_return offer;
}

Task<void> SandboxRequests::erase_private_network(std::string sandbox, std::string id) const {
  const auto state = co_await services_.read<Sandbox>(sandbox);
  // A fork that is under way still copies it. It then goes at the next update.
  if (state.phase == SandboxPhase::capturing) co_return;
  const std::optional<NetworkPolicy>& policy = state.spec.network;
  if (state.exists() && policy && policy->private_part && policy->private_part->id == id) co_return;
  co_await error_from(services_.on_pool([&] { services_.secrets.erase(sandbox, id); }));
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
  require_network_for(spec.network, spec.secrets);
  summarize_into(spec.network, options.private_network, services_);
  spec.env_names = names_in(env);
  if (spec.lifetime.hard_ms) require_upgraded_nodes(services_, "lifetimes");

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
    require_network_for(command.created.spec.network, {});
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
      std::move(future),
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
  require_network_for(changes.network, secrets);
  summarize_into(changes.network, private_network, services_);
  Vault::SharedNetwork offer;
  const auto prepare = [&]() -> Task<void> {
    if (!changes.network && !changes.inherits_network && !changes.secrets) co_return;
    Sandbox future = co_await get(caller, sandbox);
    evolve(future, changes, future.updated_at);
    offer = co_await prepare_network(
        std::move(future), {changes.network.value_or(NetworkPolicy{}), secrets}, private_network);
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
      co_await erase_private_network(sandbox, file);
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

Task<Operation> SandboxRequests::outcome(Caller caller, Accepted accepted) const {
  Operation found;
  while (!found.ended())
    found = co_await operation(caller, accepted.operation, std::chrono::hours(1));
  if (found.error) throw Failure(*found.error);
  co_return found;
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

Task<LifecycleEvents> SandboxRequests::lifecycle_events(Caller caller, std::string sandbox,
                                                        std::uint64_t link,
                                                        Duration time_limit) const {
  LifecycleEvents found{.last_link = link};
  co_await watch(sandbox, time_limit, [&] {
    return services_.on_pool([&] {
      const auto state = services_.views.find<Sandbox>(sandbox);
      if (state.tenant != caller.tenant) throw Failure(no_such_sandbox(sandbox));
      const std::vector<Record> records =
          services_.log.read_chain(sandbox, found.last_link, lifecycle_links_per_read);
      for (const Record& record : records) {
        Event event = record.event();
        ++found.last_link;
        if (event.stream.starts_with(id_prefix::operation))
          found.events.emplace_back(found.last_link, std::move(event));
      }
      const bool read_all = records.size() < lifecycle_links_per_read;
      found.ended = read_all && !state.exists();
      return found.ended || !read_all || !found.events.empty();
    });
  });
  co_return found;
}

Task<Sandbox> SandboxRequests::get(Caller caller, std::string id) const {
  auto sandbox = co_await services_.read<Sandbox>(id);
  if (!sandbox.exists() || sandbox.tenant != caller.tenant ||
      (sandbox.spec.keeps_volume && !caller.sees_keepers)) {
    throw Failure(no_such_sandbox(id));
  }
  co_return sandbox;
}

Task<Sandbox> SandboxRequests::with_steps_taken(Caller caller, std::string id) const {
  Sandbox sandbox;
  std::optional<std::uint64_t> awaited;
  // As long as a guest may take to freeze and to answer, after which the step is skipped.
  co_await watch(id, 2 * services_.settings.boot_timeout, [&]() -> Task<bool> {
    sandbox = co_await services_.read<Sandbox>(id);
    if (sandbox.tenant != caller.tenant) throw Failure(no_such_sandbox(id));
    const Steps& steps = sandbox.steps;
    if (!awaited) awaited = steps.ever_due;
    co_return steps.ever_due - steps.due.size() >= *awaited ||
        public_phase(sandbox) != SandboxPhase::running;
  });
  co_return sandbox;
}

Task<Page<Sandbox>> SandboxRequests::list(Caller caller, PageRequest page,
                                          SandboxFilter filter) const {
  filter.hides_keepers = true;
  // A build's sandboxes never leave their node, so only this node's are listed.
  if (services_.other_nodes != nullptr && caller.tenant != builder_tenant) {
    co_return co_await services_.other_nodes->sandboxes(caller.tenant, page, filter);
  }
  co_return co_await services_.on_pool(
      [&] { return services_.views.sandboxes(caller.tenant, page, filter); });
}

Task<Operation> SandboxRequests::read_operation(const Caller& caller, const std::string& id) const {
  auto found = co_await services_.read<Operation>(id);
  if (!found.exists() || found.tenant != caller.tenant) {
    throw Failure(Errc::not_found, "there is no operation " + id);
  }
  co_return found;
}

Task<Operation> SandboxRequests::operation(Caller caller, std::string id,
                                           Duration time_limit) const {
  Operation found;
  co_await watch(id, time_limit, [&]() -> Task<bool> {
    found = co_await read_operation(caller, id);
    co_return found.ended();
  });
  co_return found;
}

Task<Events> SandboxRequests::operation_events(Caller caller, std::string id,
                                               std::uint64_t sequence, Duration time_limit) const {
  Events events;
  co_await watch(id, time_limit, [&]() -> Task<bool> {
    const bool ended = (co_await read_operation(caller, id)).ended();
    events = co_await services_.on_pool([&] { return services_.log.read_stream(id, sequence); });
    co_return ended || !events.empty();
  });
  co_return events;
}

Task<void> SandboxRequests::watch(std::string id, Duration time_limit,
                                  std::function<Task<bool>()> look) const {
  Watchers::Watch changes(services_.watchers, id);
  if (co_await look() || time_limit <= Duration::zero()) co_return;
  const auto keep_looking = [&]() -> Task<void> {
    do {
      co_await changes.next_change();
    } while (!co_await look());
  };
  co_await services_.runtime.clock.finishes_within(time_limit, keep_looking());
}

}  // namespace airlock
