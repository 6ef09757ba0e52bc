#include "actors/runners/forks.hpp"

#include "actors/runners/cluster_seams.hpp"
#include "base/crypto.hpp"

namespace airlock {
namespace {

constexpr std::size_t sessions_per_search = 256;

/// Stores the child's variables, and returns their names.
Task<std::vector<std::string>> pass_on_environment(const Services& services, const Sandbox& parent,
                                                   std::string child, Environment own) {
  if (!parent.spec.env_names.empty())
    own.merge(
        co_await services.on_pool([&] { return services.secrets.get(parent.id, parent.id); }));
  if (!own.empty()) co_await services.on_pool([&] { services.secrets.put(child, child, own); });
  co_return names_in(own);
}

Task<void> create_child(const Services& services, const Sandbox& parent, const Path& image,
                        std::size_t number, Environment own) {
  const OperationQueued& fork = parent.operations.front();
  const std::string& id = fork.children[number];
  const Path start_image = services.data.start_images() / id;
  co_await services.vmm.remove(start_image);
  co_await services.vmm.share(image, start_image);
  if (const auto& network = parent.spec.network; network && network->private_part) {
    const std::string& file = network->private_part->id;
    co_await services.on_pool(
        [&] { services.secrets.put(id, file, services.secrets.get(parent.id, file)); });
  }

  SandboxCreated created{parent.tenant, parent.spec, services.new_id(""),
                         co_await ancestry_from(services, parent.id, *parent.provision)};
  if (const std::optional<Snapshot> step = parent.source_of(fork)) {
    created.ancestry->provision = step->provision;
    created.ancestry->disk_only = fork.disk_only || step->is_disk_only();
    created.ancestry->step = fork.step;
  }
  if (fork.children_take_steps) created.spec.steps.follows_work = *fork.children_take_steps;
  if (fork.children_take_steps == false) created.spec.steps.interval_ms = 0;
  const ChildSettings settings =
      fork.child_settings.empty() ? ChildSettings{} : fork.child_settings.at(number);
  created.spec.name = settings.name;
  created.spec.metadata.update(settings.metadata);
  created.spec.env_names = co_await pass_on_environment(services, parent, id, std::move(own));
  if (fork.children_hard_ms) created.spec.lifetime.hard_ms = fork.children_hard_ms;
  for (VolumeMount& mount : created.spec.volumes)
    mount.is_read_only |= fork.children_only_read_volumes;
  for (const Exposure& open : parent.ports) {
    if (created.spec.ingress && !open.is_public) created.spec.ingress->closed.push_back(open.port);
  }
  if (fork.children_timeout_ms) created.spec.lifetime.timeout_ms = fork.children_timeout_ms;
  CreateSandbox create{std::move(created), services.new_id_within(id, id_prefix::operation)};
  if (fork.deletes_failed_children)
    create.cleanup = services.new_id_within(id, id_prefix::operation);
  Task<void> commit = discard(services.entities.submit(id, std::move(create), {}));
  co_await enrolled(services.registry, {id, parent.tenant, parent.spec.template_reference},
                    std::move(commit));
}

/// The session that knows the command of a guest's process. That of the sandbox which started it
/// may be on another node, but then the sandbox or its parent has inherited one.
Session session_of_process(const Views& views, const Sandbox& sandbox, const std::string& process) {
  if (auto first = views.find<Session>(process); first.exists()) return first;
  for (const std::string& owner :
       {sandbox.id, sandbox.ancestry ? sandbox.ancestry->parent : sandbox.id}) {
    Session inheritor;
    for_each_session(views, owner, [&](const Session& session) {
      if (session.name_in_guest() == process) inheritor = session;
      return !inheritor.exists();
    });
    if (inheritor.exists()) return inheritor;
  }
  return {};
}

Task<bool> was_created(const Services& services, std::string id) {
  co_return (co_await services.read<Sandbox>(std::move(id))).phase != SandboxPhase::absent;
}

Task<void> clear_unless_created(const Services& services, std::string id) {
  if (co_await was_created(services, id)) co_return;
  co_await services.vmm.remove(services.data.start_images() / id);
  co_await services.on_pool([&] { services.secrets.erase_all_of(id); });
}

Task<void> delete_child(const Services& services, std::string id) {
  Watchers::Watch watch(services.watchers, id);
  for (;; co_await watch.next_change()) {
    const auto child = co_await services.read<Sandbox>(id);
    if (!child.exists()) co_return;
    if (child.phase == SandboxPhase::deleting) continue;
    const OperationQueued removal{services.new_id_within(id, id_prefix::operation),
                                  OperationKind::delete_sandbox};
    co_await services.entities.submit(id, RequestOperation{removal}, {});
  }
}

/// A fork that fails leaves no child. The image goes first, so that after a crash the next attempt
/// comes here too.
Task<void> undo_fork(const Services& services, std::vector<std::string> children, Path image) {
  const auto undo = [&]() -> Task<void> {
    co_await services.vmm.remove(image);
    for (const std::string& id : children) co_await delete_child(services, id);
  };
  while (co_await error_from(undo())) co_await services.runtime.clock.sleep(retry_delay);
}

}  // namespace

void for_each_session(const Views& views, const std::string& sandbox,
                      const std::function<bool(const Session&)>& visit) {
  for (std::optional<std::string> after = ""; after;) {
    const Page<Session> page =
        views.sessions(sandbox, std::nullopt, {}, {sessions_per_search, *after});
    if (!std::ranges::all_of(page.items, visit)) return;
    after = page.next;
  }
}

Task<void> copy_environment(const Services& services, const Sandbox& from, std::string to) {
  if (from.spec.env_names.empty()) co_return;
  co_await services.on_pool(
      [&] { services.secrets.put(to, to, services.secrets.get(from.id, from.id)); });
}

Task<Ancestry> ancestry_from(const Services& services, std::string parent, Provision provision) {
  const std::string head =
      co_await services.on_pool([&] { return services.log.chain_head(parent); });
  Ancestry ancestry{
      .parent = parent, .parent_head = to_hex(head), .provision = std::move(provision)};
  const auto state = co_await services.read<Sandbox>(parent);
  for (const auto& [source, batches] : state.record.redacted_batches) {
    if (batches == GuestRecord::for_good) ancestry.redacted.push_back(source);
  }
  co_return ancestry;
}

Task<void> create_children(const Services& services, Sandbox parent, Path image) {
  const OperationQueued& fork = parent.operations.front();
  const std::vector<std::string>& children = fork.children;
  const auto create_all = [&]() -> Task<void> {
    Environment stored;
    if (fork.sets_variables)
      stored = co_await services.on_pool(
          [&] { return services.secrets.get(parent.id, fork.operation); });
    for (std::size_t number = 0; number < children.size(); ++number) {
      const std::string& id = children[number];
      if (co_await was_created(services, id)) continue;
      auto own =
          fork.sets_variables ? Json::parse(stored.at(id)).get<Environment>() : Environment();
      co_await finally(create_child(services, parent, image, number, std::move(own)),
                       clear_unless_created(services, id));
    }
  };
  const std::optional<Error> error = co_await error_from(create_all());
  // A commit that has failed may have been stored all the same.
  if (!error || co_await all_children_exist(services, children)) co_return;
  co_await undo_fork(services, children, image);
  throw Failure(*error);
}

Task<void> store_variables_of_children(const Services& services, std::string parent,
                                       const OperationQueued& fork,
                                       const std::vector<Environment>& variables) {
  Environment by_child;
  for (std::size_t number = 0; number < variables.size(); ++number)
    by_child[fork.children.at(number)] = to_text(variables[number]);
  co_await services.on_pool([&] { services.secrets.put(parent, fork.operation, by_child); });
}

Task<void> erase_variables_of_children(const Services& services, std::string parent,
                                       std::string fork) {
  Watchers::Watch watch(services.watchers, fork);
  for (;; co_await watch.next_change()) {
    const auto operation = co_await services.read<Operation>(fork);
    if (!operation.exists() || operation.ended()) break;
  }
  co_await services.on_pool([&] { services.secrets.erase(parent, fork); });
}

Task<bool> fork_has_begun(const Services& services, std::vector<std::string> children, Path image) {
  if (!co_await was_created(services, children.front())) co_return false;
  if (co_await services.vmm.has_image(image)) co_return true;
  co_await undo_fork(services, children, image);
  throw Failure(Errc::operation_failed,
                "the fork was interrupted and its image is gone, so the children that it had made "
                "have been deleted; fork again");
}

Task<bool> all_children_exist(const Services& services, std::vector<std::string> children) {
  return was_created(services, children.back());  // They are made in order.
}

Task<std::vector<FailedChild>> await_children(const Services& services,
                                              std::vector<std::string> children) {
  std::vector<FailedChild> failed;
  for (const std::string& id : children) {
    Watchers::Watch watch(services.watchers, id);
    auto child = co_await services.read<Sandbox>(id);
    while (child.phase == SandboxPhase::creating) {
      co_await watch.next_change();
      child = co_await services.read<Sandbox>(id);
    }
    if (child.provision) continue;
    failed.push_back(
        {id, child.reason.value_or(Reason{"deleted", "it was deleted before it ran"})});
  }
  co_return failed;
}

Task<std::vector<InheritedProcess>> inherited_processes(const Services& services, Sandbox sandbox,
                                                        std::shared_ptr<Guest> guest) {
  std::vector<InheritedProcess> inherited;
  const Json answer = co_await guest->call(protocol::processes_op, Json::object(), {});
  for (const auto& [process, known] : answer.get<protocol::Processes>()) {
    if (!is_session_id(process)) continue;
    const auto session = co_await services.on_pool(
        [&, &name = process] { return session_of_process(services.views, sandbox, name); });
    if (session.tenant != sandbox.tenant) continue;
    CommandSpec command = session.command;
    command.env_names.clear();
    command.is_masked = false;
    inherited.push_back({services.new_id_within(sandbox.id, id_prefix::process),
                         std::move(command),
                         {process, known.second, known.first}});
  }
  co_return inherited;
}

}  // namespace airlock
