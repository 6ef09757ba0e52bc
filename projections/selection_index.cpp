#include "projections/selection_index.hpp"

#include <set>

#include "base/crypto.hpp"
#include "projections/tables.hpp"

namespace airlock {
namespace {

using Traits = std::set<std::string>;

// The states with a VM or in transition share one index, which saves a write for most changes of
// state. The host's capacity bounds how many sandboxes it has.
std::string state_trait(SandboxPhase state) {
  using enum SandboxPhase;
  const bool rests = state == suspended || state == stopped || state == failed || state == deleted;
  return "state " + (rests ? name_of(state) : "active");
}

std::string label_trait(const Labels::value_type& label) {
  return "label " + std::to_string(label.first.size()) + ' ' + label.first + label.second;
}

/// The trait is hashed, since a label can be long and have any bytes.
std::string index_of_trait(const std::string& tenant, const std::string& trait, bool is_deleted) {
  constexpr std::size_t hash_bytes = 16;
  return table::selections_of(tenant) + (is_deleted ? 'd' : 'e') +
         sha256(trait).substr(0, hash_bytes) + '/';
}

std::set<std::string> indexes_with(const Sandbox& sandbox) {
  if (sandbox.phase == SandboxPhase::absent) return {};
  Traits traits{state_trait(public_phase(sandbox)), "template " + template_name_of(sandbox)};
  if (sandbox.ancestry) traits.insert("parent " + sandbox.ancestry->parent);
  for (const VolumeMount& mount : sandbox.spec.volumes) traits.insert("volume " + mount.volume);
  for (const auto& label : labels_of(sandbox)) traits.insert(label_trait(label));
  std::set<std::string> indexes;
  for (const std::string& trait : traits)
    indexes.insert(index_of_trait(sandbox.tenant, trait, !sandbox.exists()));
  return indexes;
}

/// A sandbox must have one trait from each.
std::vector<Traits> conditions_in(const SandboxSelection& selection) {
  std::vector<Traits> conditions;
  for (const auto& label : selection.labels) conditions.push_back({label_trait(label)});
  if (selection.parent) conditions.push_back({"parent " + *selection.parent});
  if (selection.volume) conditions.push_back({"volume " + *selection.volume});
  if (selection.template_name) conditions.push_back({"template " + *selection.template_name});
  if (!selection.states.empty()) conditions.emplace_back();
  for (const SandboxPhase state : selection.states) conditions.back().insert(state_trait(state));
  return conditions;
}

struct IndexEntry {
  std::string place;
  std::string id;
};

std::optional<IndexEntry> first_in_any(const KeyValueStore& store,
                                       const std::vector<std::string>& indexes,
                                       const std::string& after) {
  std::optional<IndexEntry> first;
  for (const std::string& index : indexes) {
    store.scan(index, after, [&](std::string_view place, std::string_view id) {
      if (!first || place < first->place) first = {std::string(place), std::string(id)};
      return false;
    });
  }
  return first;
}

}  // namespace

void update_selection_index(Transaction& transaction, const Sandbox& before, const Sandbox& after) {
  const bool is_alike = before.exists() == after.exists() && before.exists() &&
                        state_trait(public_phase(before)) == state_trait(public_phase(after)) &&
                        before.spec.metadata == after.spec.metadata;
  if (is_alike) return;
  const std::string place = table::place_in_listing(after);
  const std::set<std::string> left = indexes_with(before);
  const std::set<std::string> entered = indexes_with(after);
  for (const std::string& index : left) {
    if (!entered.contains(index)) transaction.erase(index + place);
  }
  for (const std::string& index : entered) {
    if (!left.contains(index)) transaction.put(index + place, after.id);
  }
}

// All indexes have the same order. So each in turn skips ahead to the place that the one before has
// reached, until all stand at the same.
void scan_selection_index(const KeyValueStore& store, const std::string& tenant,
                          const SandboxFilter& filter, std::string after,
                          const KeyValueStore::Visitor& visit) {
  std::vector<std::vector<std::string>> conditions;
  for (const Traits& traits : conditions_in(filter.selection)) {
    std::vector<std::string>& indexes = conditions.emplace_back();
    for (const std::string& trait : traits) {
      indexes.push_back(index_of_trait(tenant, trait, false));
      if (filter.includes_deleted) indexes.push_back(index_of_trait(tenant, trait, true));
    }
  }
  std::string candidate;
  for (std::size_t turn = 0, agreeing = 0;; ++turn) {
    const auto next = first_in_any(store, conditions[turn % conditions.size()], after);
    if (!next) return;
    agreeing = next->place == candidate ? agreeing + 1 : 1;
    after = candidate = next->place;
    if (agreeing < conditions.size()) {
      --after.back();  // Places are of one length, so the next index may find this very one.
    } else if (!visit(next->place, next->id)) {
      return;
    }
  }
}

}  // namespace airlock
