#include "service/templates/image_pull.hpp"

#include "actors/runners/guest_trust.hpp"
#include "guest/protocol/network.hpp"
#include "guest/protocol/trust.hpp"
#include "images/oci/pull_settings.hpp"
#include "service/internals.hpp"
#include "service/templates/layer_packer.hpp"

namespace airlock {
namespace {

Json pull_request(const std::string& reference, const PullSettings& settings) {
  std::set<int> loopback_ports;
  for (const Destination& registry : settings.registries) {
    if (is_on_loopback(registry))
      loopback_ports.insert(registry.ports.begin(), registry.ports.end());
  }
  return {{"reference", reference},
          {"files", settings.files},
          {"logins", settings.logins},
          {"loopback_ports", loopback_ports},
          {"loopback_address", protocol::host_loopback_address}};
}

}  // namespace

Task<CachedWork> pull_image(const RunningBuild& build, std::string reference) {
  const Services& services = build.context.services;
  const RegistryAccess& access = build.plan.registry;
  PullSettings settings = co_await pull_settings_for(services.runtime, reference, access);
  if (!access.is_operators && std::ranges::any_of(settings.registries, is_on_loopback)) {
    throw Failure(Errc::forbidden,
                  "only the operator's tenant may use a registry on the server's loopback");
  }
  const std::string roots = co_await services.on_pool(roots_of_host);
  if (!roots.empty()) settings.files[protocol::system_bundles.front()] = roots;

  co_await build.log.say("Fetching " + reference);
  SandboxSpec spec = co_await prepare_builder(build);
  spec.network->allows_by_default = true;
  BuildSandbox sandbox(build.context, build.tenant, build.id);
  co_await sandbox.create(spec);
  if (access.is_operators) sandbox.open_network_to(settings.registries);
  BuilderLink link(build, sandbox);
  CachedWork image;
  const auto pull = [&]() -> Task<void> {
    image = co_await link.perform("pull", pull_request(reference, settings));
  };
  co_await sandbox.explaining_denials(
      pull(),
      "A pull reaches what the server's --egress-ceiling and --allow-private let a sandbox reach");
  co_await sandbox.remove();
  co_return image;
}

}  // namespace airlock
