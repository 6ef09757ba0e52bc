#include "cluster/membership/joining.hpp"

#include <fmt/core.h>

#include "cluster/wrong_settings.hpp"
#include "events/sandbox_status.hpp"

namespace airlock::cluster {

Task<void> Joining::run() {
  Clock& clock = context_.clock;
  co_await once_available(clock, [this] { return enrol(); });
  co_await once_available(clock, [this] { return reconcile(); });
  if (!std::exchange(context_.identity.has_joined, true)) {
    co_await context_.services.on_pool(
        [this] { write_identity(context_.services.data, context_.identity); });
  }
  co_await with_.membership.let_machines_run();
}

Task<void> Joining::enrol() {
  const std::string& name = context_.settings.name;
  for (;;) {
    const Outcome seen = co_await context_.coordinator.take(
        {.reads = {{key::nodes + name}, {key::alive + name}, {key::held_by(name), true, "", 1}}});
    const std::optional<Entry> before = only_entry(seen.found[0]);
    const NodeRecord last = before ? decode_record<NodeRecord>(*before) : NodeRecord{};
    if (before && last.disk != context_.identity.disk) {
      if (last.is_lost)
        throw Failure(Errc::service_unavailable,
                      "others are taking the sandboxes of the last " + name);
      if (!seen.found[1].empty() || !seen.found[2].empty()) {
        throw wrong_settings(fmt::format(
            "the cluster has a node {0} with another data directory; give another --node-name "
            "or, if that one is lost for good, run `airlock node forget {0}`",
            name));
      }
    }
    if (co_await with_.membership.enrol(before)) co_return;
  }
}

// Checks local sandboxes against etcd. In the new generation, no node can take one meanwhile.
Task<void> Joining::reconcile() {
  const std::string& name = context_.settings.name;
  const std::vector<std::string> arriving = co_await context_.ids_in(key::arriving_at(name));
  const std::vector<std::string> held = co_await context_.ids_in(key::held_by(name));
  const std::vector<std::string> here = co_await context_.chain_transfer.sandboxes();
  std::vector<std::string> foreign;
  for (const std::string& id : here) {
    const bool is_plainly_own =
        std::ranges::binary_search(held, id) && !std::ranges::binary_search(arriving, id);
    if (is_plainly_own || co_await is_own(id)) continue;
    co_await context_.services.vmm.halt(context_.services.data.sandboxes() /
                                        foreign.emplace_back(id));
  }
  for (const std::string& id : foreign) co_await give_up(id);

  for (const std::vector<std::string>& ids : {held, co_await with_.ledger.sandboxes()}) {
    for (const std::string& id : ids) {
      if (!std::ranges::binary_search(here, id)) with_.shipper.note_change(id);
    }
  }
}

Task<bool> Joining::is_own(std::string sandbox) {
  const std::uint64_t epoch = co_await context_.epoch_of(sandbox);
  if (const std::optional<OwnerEntry> owner_entry = co_await context_.owner_entry_of(sandbox)) {
    if (!context_.identity.has_joined && epoch > owner_entry->owner.epoch) {
      throw wrong_settings("the node " + owner_entry->owner.node +
                           " has brought an older copy of " + sandbox +
                           " into this cluster; form it anew, and start this node before that one");
    }
    co_return owner_entry->owner.node == context_.settings.name &&
        owner_entry->owner.epoch == epoch;
  }
  if (context_.identity.has_joined) co_return false;

  const auto state = co_await context_.services.read<Sandbox>(sandbox);
  const OwnerRecord owner{.node = context_.settings.name,
                          .epoch = epoch,
                          .tenant = state.tenant,
                          .template_reference = state.spec.template_reference};
  Step step{.guards = {context_.own_generation(), {key::owner(sandbox)}}};
  change_owner(step, sandbox, nullptr, &owner);
  if ((co_await context_.coordinator.take(std::move(step))).held) co_return true;
  throw Failure(Errc::service_unavailable, "the owner of " + sandbox + " has just changed");
}

Task<void> Joining::give_up(std::string sandbox) {
  const auto state = co_await context_.services.read<Sandbox>(sandbox);
  const LedgerEntry entry = co_await with_.ledger.read(sandbox);
  // An upload alone proves nothing: a node that has been given up may upload for nobody to read.
  const bool was_handed_over =
      is_at_rest(state) && entry.is_confirmed &&
      entry.manifest.links == co_await context_.chain_transfer.links_of(sandbox) &&
      entry.manifest.has_files_of(state);
  co_await (was_handed_over ? context_.chain_transfer.remove(sandbox)
                            : with_.side_branches.set_aside(state));
  co_await with_.ledger.erase(sandbox);
}

}  // namespace airlock::cluster
