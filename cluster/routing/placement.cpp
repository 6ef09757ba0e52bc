#include "cluster/routing/placement.hpp"

#include "events/sandbox_status.hpp"
#include "images/stock/stock_templates.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/host/fleet_requests.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock::cluster {
namespace {

constexpr std::int64_t offer_step_mib = 128;
constexpr std::size_t offered_templates_max = 256;
constexpr std::chrono::seconds debit_time{3};
// A node that lacks the template has to fetch or build it, and another node costs a hop.
constexpr double weight_of_template = 4;
constexpr double weight_of_staying = 1.25;

/// Short, since every node hears of each offer.
std::string template_mark(const std::string& tenant, const std::string& reference) {
  std::string name = reference.substr(0, reference.find_first_of(":@"));
  if (is_reserved_name(name)) return name;
  return to_hex(sha256(tenant + '/' + name).substr(0, 4));
}

}  // namespace

Task<Offer> Placement::own_offer(bool is_draining) const {
  const NodeServices& services = context_.services;
  const HostUsage host = co_await context_.core.fleet().of_host();
  Offer offer{.platform = services.vmm.platform(), .is_draining = is_draining};
  if (host.load.machines < host.limits.machines && host.waiting == 0 &&
      host.free.disk_mib >= host.limits.free_disk_mib) {
    const std::int64_t free = std::min(host.limits.memory_mib - host.load.memory_mib,
                                       host.free.memory_mib - host.limits.free_memory_mib);
    offer.free_memory_mib = std::max<std::int64_t>(free, 0) / offer_step_mib * offer_step_mib;
  }

  std::set<std::string> marks;
  for (const auto& [tenant, settings] : context_.core.tenants().all()) {
    for (const Release& release : services.templates.releases(tenant)) {
      if (release.snapshots.empty() || marks.size() == offered_templates_max) continue;
      marks.insert(template_mark(tenant, release.name));
    }
  }
  offer.templates.assign(marks.begin(), marks.end());
  co_return offer;
}

std::int64_t Placement::room_of(const Member& member) const {
  const auto debit = debits_.find(member.name);
  const bool counts = debit != debits_.end() && context_.clock.now() < debit->second.until;
  return member.offer->free_memory_mib - (counts ? debit->second.memory_mib : 0);
}

std::optional<Member> Placement::choose(const PlacementRequest& placement_request) {
  const std::string mark =
      template_mark(placement_request.tenant, placement_request.template_reference);
  const auto merit = [&](const Member& member) {
    auto room = static_cast<double>(room_of(member));
    if (room < static_cast<double>(placement_request.memory_mib)) return room;
    if (std::ranges::binary_search(member.offer->templates, mark)) room *= weight_of_template;
    return member.name == context_.settings.name ? room * weight_of_staying : room;
  };
  const Member* best = nullptr;
  for (const auto& [name, member] : roster_.members()) {
    if (!suits(member, placement_request) ||
        (placement_request.needs_room && room_of(member) < placement_request.memory_mib))
      continue;
    if (best == nullptr || merit(member) > merit(*best)) best = &member;
  }
  if (best == nullptr) return std::nullopt;

  Debit& debit = debits_[best->name];
  const Instant now = context_.clock.now();
  if (now >= debit.until) debit = {0, now + debit_time};
  debit.memory_mib += placement_request.memory_mib;
  return *best;
}

bool Placement::has_room_elsewhere(const PlacementRequest& placement_request) const {
  return std::ranges::any_of(roster_.members(), [&](const auto& entry) {
    const Member& member = entry.second;
    return member.name != context_.settings.name && suits(member, placement_request) &&
           room_of(member) >= placement_request.memory_mib;
  });
}

bool Placement::is_platform_in_the_way(PlacementRequest placement_request) const {
  const auto has_candidate = [&] {
    return std::ranges::any_of(roster_.members(), [&](const auto& entry) {
      return suits(entry.second, placement_request);
    });
  };
  placement_request.needs_room = false;
  if (has_candidate()) return false;
  placement_request.platform.reset();
  return has_candidate();
}

const char* why_unsuited(const Member& member, const PlacementRequest& request) {
  if (!member.offer) return "is down";
  if (member.offer->is_draining) return "is draining";
  if (request.avoided.contains(member.name)) return "has been ruled out";
  if (request.needs_room && member.offer->free_memory_mib < request.memory_mib)
    return "has no room for a VM";
  if (request.platform && !can_wake(member.offer->platform, *request.platform))
    return "has another VMM or CPU";
  return nullptr;
}

bool suits(const Member& member, const PlacementRequest& placement_request) {
  return why_unsuited(member, placement_request) == nullptr;
}

PlacementRequest placement_request_of(const Sandbox& sandbox) {
  if (!sandbox.exists() || !sandbox.provision) return {};
  PlacementRequest placement_request{.memory_mib = sandbox.provision->size.memory_mib};
  placement_request.needs_room = sandbox.phase == SandboxPhase::running;
  if (!is_at_rest(sandbox) || sandbox.phase == SandboxPhase::suspended) {
    placement_request.platform = sandbox.provision->platform;
  }
  return placement_request;
}

}  // namespace airlock::cluster
