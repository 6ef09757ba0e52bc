#pragma once

#include "events/log/key_value.hpp"
#include "projections/paging.hpp"

/// Finds sandboxes by label, state, template and parent, without reading the others. Each such
/// trait has an index of its sandboxes, newest first, and another of the deleted ones.
namespace airlock {

void update_selection_index(Transaction& transaction, const Sandbox& before, const Sandbox& after);

/// Visits the places and ids after `after` that the filter's selection may have.
void scan_selection_index(const KeyValueStore& store, const std::string& tenant,
                          const SandboxFilter& filter, std::string after,
                          const KeyValueStore::Visitor& visit);

}  // namespace airlock
