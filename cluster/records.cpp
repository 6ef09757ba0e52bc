#include "cluster/records.hpp"

#include "images/catalog/template_catalog.hpp"

namespace airlock::cluster {

OwnerEntry owner_entry_in(const Entry& entry) {
  return {key::last_part(entry.key), decode_record<OwnerRecord>(entry), entry.revision};
}

void change_owner(Step& step, const std::string& sandbox, const OwnerRecord* from,
                  const OwnerRecord* to) {
  std::map<std::string, std::optional<std::string>> values{{key::owner(sandbox), std::nullopt}};
  if (from != nullptr) {
    values[key::held_by(from->node) + sandbox] = std::nullopt;
    values[key::arriving_at(from->node) + sandbox] = std::nullopt;
  }
  if (to != nullptr) {
    values[key::owner(sandbox)] = to_text(*to);
    values[key::held_by(to->node) + sandbox] = to->tenant == builder_tenant ? held_for_builds : "";
    if (to->state == OwnershipState::arriving || to->is_lost)
      values[key::arriving_at(to->node) + sandbox] = to_text(*to);
  }
  for (auto& [name, value] : values) step.changes.push_back({name, std::move(value)});
}

OwnerRecord passed_to(const std::string& node, OwnerRecord owner, bool is_lost) {
  owner.from = std::exchange(owner.node, node);
  owner.is_lost = is_lost;
  ++owner.epoch;
  if (owner.state == OwnershipState::held) owner.state = OwnershipState::arriving;
  return owner;
}

}  // namespace airlock::cluster
