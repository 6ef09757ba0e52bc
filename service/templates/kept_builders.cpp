#include "service/templates/kept_builders.hpp"

#include "base/crypto.hpp"
#include "service/internals.hpp"
#include "service/templates/layer_packer.hpp"

namespace airlock {
namespace {

constexpr std::string_view kept_name_prefix = "cache_";
constexpr std::chrono::hours kept_builder_lifetime{24};
constexpr std::chrono::minutes builder_deletion_timeout{1};
constexpr std::size_t idle_builders_max = 2;  // Of one tenant.

bool is_kept(const Sandbox& sandbox) {
  return sandbox.spec.name.value_or("").starts_with(kept_name_prefix);
}

}  // namespace

Task<void> KeptBuilders::recover(Duration timeout) {
  co_await BuildSandbox::delete_all(context_, std::not_fn(is_kept), timeout);
  for (const Sandbox& sandbox : co_await BuildSandbox::list_all(context_)) {
    if (!is_kept(sandbox) || sandbox.phase == SandboxPhase::stopped) continue;
    const Caller caller{builder_tenant};
    const Accepted stop = co_await context_.sandboxes.request(caller, std::nullopt, sandbox.id,
                                                              {OperationKind::stop_sandbox});
    co_await context_.sandboxes.operation(caller, stop.operation, timeout);
  }
}

Task<void> KeptBuilders::clear(std::string tenant) {
  const auto is_idle = [&](const Sandbox& sandbox) {
    return is_kept(sandbox) && sandbox.spec.builds_for == tenant &&
           !in_use_.contains(*sandbox.spec.name);
  };
  co_await BuildSandbox::delete_all(context_, is_idle, builder_deletion_timeout);
}

Task<std::optional<Sandbox>> KeptBuilders::claim(const RunningBuild& build,
                                                 const SandboxSpec& wanted, std::string& name) {
  std::vector<Sandbox> idle = co_await BuildSandbox::list_all(context_);
  std::erase_if(idle, [&](const Sandbox& one) {
    return !is_kept(one) || one.spec.builds_for != build.tenant || in_use_.contains(*one.spec.name);
  });
  std::ranges::sort(idle, std::greater(), &Sandbox::accessed_at);
  std::optional<Sandbox> chosen;
  std::set<std::string> spare;
  std::size_t staying = 0;
  for (const Sandbox& one : idle) {
    const bool is_sound = one.phase == SandboxPhase::stopped &&
                          one.spec.metadata["made_of"] == wanted.metadata["made_of"];
    if (is_sound && !chosen && one.spec.metadata == wanted.metadata) {
      chosen = one;
    } else if (!is_sound || ++staying >= idle_builders_max) {
      spare.insert(*one.spec.name);
    }
  }
  name = chosen ? *chosen->spec.name : *wanted.name;
  in_use_.insert(name);
  co_await BuildSandbox::delete_all(
      context_,
      [&](const Sandbox& one) {
        return spare.contains(one.spec.name.value_or("")) && !in_use_.contains(*one.spec.name);
      },
      builder_deletion_timeout);
  co_return chosen;
}

Task<void> KeptBuilders::use(const RunningBuild& build, MachineSize size,
                             std::function<Task<void>(BuildSandbox&)> work) {
  SandboxSpec spec = co_await prepare_builder(build);
  spec.name = context_.services.new_id(kept_name_prefix);
  const Release current =
      co_await build.catalog.resolve({.name = builder_template, .tenant = builder_tenant});
  // After an upgrade or a refresh, it would go on with its old kernel and programs.
  spec.metadata = {{"made_of", build.catalog.boot_key() + current.digest},
                   {"secrets", to_hex(sha256(to_text(build.secret_names())))}};
  spec.size = {size.vcpu, size.memory_mib};
  spec.policy = {
      .stages = {{Activity::access, Duration(kept_builder_lifetime).count(), IdleAction::remove}}};
  spec.network = build.plan.network;
  spec.secrets = build.plan.secrets;

  std::string name;
  const ScopeExit release([&] { in_use_.erase(name); });
  const std::optional<Sandbox> kept = co_await claim(build, spec, name);
  BuildSandbox sandbox(context_, build.tenant, build.id);
  const auto start_and_work = [&]() -> Task<void> {
    const SandboxUpdated changes{
        .size = spec.size, .network = spec.network, .secrets = spec.secrets};
    if (!kept || co_await error_from(sandbox.restart(kept->id, changes))) {
      if (kept) co_await sandbox.remove();
      spec.name = name;
      co_await sandbox.create(spec);
    }
    co_await work(sandbox);
  };
  const auto put_away = [&]() -> Task<void> {
    if (!sandbox.id().empty() && co_await error_from(sandbox.stop())) co_await sandbox.remove();
  };
  co_await finally(start_and_work(), put_away());
}

}  // namespace airlock
