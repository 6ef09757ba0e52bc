#include "service/sandboxes/network_requests.hpp"

#include <boost/algorithm/string/split.hpp>

#include "actors/runners/runners.hpp"
#include "events/log/json_file.hpp"
#include "service/internals.hpp"

namespace airlock {

Task<NetworkPolicy> NetworkRequests::policy(Caller caller, std::string sandbox) const {
  co_return policy_of(co_await context_.sandboxes.get(std::move(caller), std::move(sandbox)),
                      context_.services.settings.egress);
}

Task<PrivateNetwork> NetworkRequests::private_network(Sandbox sandbox) const {
  const Services& services = context_.services;
  const std::optional<NetworkPolicy>& policy = sandbox.spec.network;
  if (!policy || !policy->private_part) co_return PrivateNetwork{};
  try {
    co_return *co_await services.on_pool(
        [&] { return services.vault.read(sandbox.id, policy->private_part->id); });
  } catch (const Failure& failure) {
    if (!is_damaged_file(failure.error())) throw;
  }
  co_return PrivateNetwork{};
}

std::vector<EgressProfile> NetworkRequests::choose_profiles(std::string_view changes) const {
  std::vector<EgressProfile> profiles = context_.services.settings.egress_profiles;
  std::vector<std::string> words;
  if (!changes.empty()) boost::split(words, changes, [](char letter) { return letter == ' '; });
  std::map<std::string, bool> chosen;
  for (const std::string& word : words) {
    const bool is_added = word.starts_with('+');
    const std::string name = is_added || word.starts_with('-') ? word.substr(1) : "";
    if (std::ranges::count(profiles, name, &EgressProfile::name) == 0 ||
        !chosen.emplace(name, is_added).second) {
      throw Failure(Errc::invalid_request,
                    "X-Space-Egress-Profiles takes +NAME and -NAME with single spaces between, "
                    "each once, for the profiles in the server's SPACE_EGRESS_PROFILES");
    }
  }
  std::erase_if(profiles, [&](const EgressProfile& profile) {
    return !chosen.try_emplace(profile.name, profile.is_default).first->second;
  });
  return profiles;
}

std::optional<Traffic> NetworkRequests::traffic(const Sandbox& sandbox) const {
  const SandboxRunner* runner = context_.runners.sandbox_runner(sandbox.id);
  return runner != nullptr ? runner->traffic() : std::nullopt;
}

}  // namespace airlock
