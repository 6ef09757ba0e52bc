#include "actors/effects/offspring.hpp"

#include "actors/cluster_seams.hpp"
#include "events/support/crypto.hpp"

namespace airlock {
namespace {

constexpr std::size_t sessions_per_search = 256;

Task<void> create_child(const Services& services, const Sandbox& parent, const Path& image,
                        const std::string& id) {
  const Path seed = services.data.seeds() / id;
  co_await services.vmm.remove(seed);
  co_await services.vmm.share(image, seed);
  co_await copy_environment(services, parent, id);

  SandboxCreated created{parent.tenant, parent.spec, services.new_id(""),
                         co_await ancestry_from(services, parent.id, *parent.provision)};
  created.spec.name.reset();
  for (const Exposure& own : parent.ports) {
    if (created.spec.ingress && !own.is_public) created.spec.ingress->closed.push_back(own.port);
  }
  if (const auto timeout = parent.operations.front().children_timeout_ms) {
    created.spec.lifetime.timeout_ms = timeout;
  }
  Task<void> commit = discard(services.entities.submit(
      id, CreateSandbox{std::move(created), services.new_id_within(id, id_prefix::operation)}, {}));
  co_await enrolled(services.registry, {id, parent.tenant, parent.spec.template_reference},
                    std::move(commit));
}

/// The session that knows the command of a guest's process. That of the sandbox which started it
/// may be on another node, but then the sandbox or its parent has inherited one.
Session session_of_process(const Views& views, const Sandbox& sandbox, const std::string& process) {
  if (auto first = views.find<Session>(process); first.exists()) return first;
  for (const std::string& owner :
       {sandbox.id, sandbox.ancestry ? sandbox.ancestry->parent : sandbox.id}) {
    for (std::optional<std::string> after = ""; after;) {
      Page<Session> page = views.sessions(owner, std::nullopt, {}, {sessions_per_search, *after});
      const auto heir = std::ranges::find(page.items, process, &Session::name_in_guest);
      if (heir != page.items.end()) return *heir;
      after = page.next;
    }
  }
  return {};
}

Task<bool> was_created(const Services& services, std::string id) {
  co_return (co_await services.read<Sandbox>(std::move(id))).phase != SandboxPhase::absent;
}

Task<void> clear_if_unborn(const Services& services, std::string id) {
  if (co_await was_created(services, id)) co_return;
  co_await services.vmm.remove(services.data.seeds() / id);
  co_await services.on_pool([&] { services.secrets.erase_all_of(id); });
}

}  // namespace

Task<void> copy_environment(const Services& services, const Sandbox& from, std::string to) {
  if (from.spec.env_names.empty()) co_return;
  co_await services.on_pool(
      [&] { services.secrets.put(to, to, services.secrets.get(from.id, from.id)); });
}

Task<Ancestry> ancestry_from(const Services& services, std::string parent, Provision provision) {
  const std::string head =
      co_await services.on_pool([&] { return services.log.chain_head(parent); });
  co_return Ancestry{
      .parent = parent, .parent_head = to_hex(head), .provision = std::move(provision)};
}

Task<void> create_children(const Services& services, Sandbox parent, Path image) {
  for (const std::string& id : parent.operations.front().children) {
    if (co_await was_created(services, id)) continue;
    co_await finally(create_child(services, parent, image, id), clear_if_unborn(services, id));
  }
}

Task<bool> fork_has_begun(const Services& services, std::vector<std::string> children, Path image) {
  if (!co_await was_created(services, children.front())) co_return false;
  if (co_await services.vmm.has_image(image)) co_return true;
  throw Failure(Errc::operation_failed,
                "the fork was interrupted, and the image that its first children came from is "
                "gone; fork again for the rest");
}

Task<bool> all_children_exist(const Services& services, std::vector<std::string> children) {
  return was_created(services, children.back());  // They are made in order.
}

Task<void> await_children(const Services& services, std::vector<std::string> children) {
  for (const std::string& id : children) {
    Watchers::Watch watch(services.watchers, id);
    while ((co_await services.read<Sandbox>(id)).phase == SandboxPhase::creating) {
      co_await watch.next_change();
    }
  }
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
