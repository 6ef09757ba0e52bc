#include "actors/runners/capacity/sandbox_counts.hpp"

#include <fmt/format.h>
#include "actors/rules/share_rules.hpp"

namespace airlock {

const std::shared_ptr<SandboxCounts::Population>& SandboxCounts::population_of(
    const std::string& tenant) {
  std::shared_ptr<Population>& population = tenants_[tenant];
  if (!population) population = std::make_shared<Population>();
  return population;
}

void SandboxCounts::observe(const Sandbox& sandbox) {
  Population& population = *population_of(sandbox.tenant);
  if (sandbox.exists()) {
    population.sandboxes[sandbox.id] = public_phase(sandbox);
  } else {
    population.sandboxes.erase(sandbox.id);
  }
  population.children.erase(sandbox.id);
  for (const OperationQueued& operation : sandbox.operations) {
    for (const std::string& child : operation.children) {
      population.children[sandbox.id].push_back(child);
    }
  }
}

void SandboxCounts::forget(const Sandbox& sandbox) {
  Population& population = *population_of(sandbox.tenant);
  population.sandboxes.erase(sandbox.id);
  population.children.erase(sandbox.id);
}

PhaseCounts SandboxCounts::counts_of(const std::string& tenant) const {
  PhaseCounts counts;
  if (const auto found = tenants_.find(tenant); found != tenants_.end()) {
    for (const auto& [id, phase] : found->second->sandboxes) ++counts[phase];
  }
  return counts;
}

std::int64_t SandboxCounts::places_of(const std::string& tenant) const {
  const auto found = tenants_.find(tenant);
  if (found == tenants_.end()) return 0;
  const Population& population = *found->second;
  std::int64_t taken = std::ssize(population.sandboxes) + population.reserved;
  for (const auto& [parent, children] : population.children) {
    taken += std::ranges::count_if(
        children, [&](const std::string& id) { return !population.sandboxes.contains(id); });
  }
  return taken;
}

SandboxCounts::Reservation SandboxCounts::reserve(const std::string& tenant, std::int64_t count,
                                                  std::optional<std::int64_t> limit) {
  if (limit && count > 0 && places_of(tenant) + count > *limit) {
    throw too_many_sandboxes(*limit, places_of(tenant));
  }
  const std::shared_ptr<Population> population = population_of(tenant);
  population->reserved += count;
  return Reservation([population, count] { population->reserved -= count; });
}

}  // namespace airlock
