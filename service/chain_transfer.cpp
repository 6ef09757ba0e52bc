#include "service/chain_transfer.hpp"

#include "actors/rules/transitions.hpp"
#include "actors/runners/runners.hpp"
#include "actors/runners/shutdown.hpp"
#include "events/log/log_keys.hpp"
#include "events/sandbox_status.hpp"
#include "images/catalog/template_catalog.hpp"
#include "projections/expiry.hpp"

namespace airlock {
namespace {

constexpr int closing_attempts_max = 5;

}  // namespace

Task<std::vector<std::string>> ChainTransfer::sandboxes() const {
  std::vector<std::string> ids;
  co_await services_.on_pool([&] {
    access_.store.scan(log_key::heads, "", [&](std::string_view id, std::string_view /*head*/) {
      if (id.starts_with(id_prefix::sandbox)) ids.emplace_back(id);
      return true;
    });
  });
  co_return ids;
}

Task<std::uint64_t> ChainTransfer::links_of(std::string id) const {
  const std::optional<std::string> head =
      co_await services_.on_pool([&] { return access_.store.get(log_key::head(id)); });
  co_return head ? decode_ordinal(*head) : 0;
}

Task<void> ChainTransfer::close(std::string id) {
  for (int attempt = 0; attempt < closing_attempts_max; ++attempt) {
    if (attempt > 0) co_await services_.runtime.clock.sleep(retry_delay);
    co_await suspend_for(Requester::move, services_, id);
    if (co_await close_if_at_rest(id)) co_return;
  }
  throw Failure(Errc::conflict, id + " could not be suspended, or is being forked");
}

// Runs on the log's thread, so that no commit can wake the sandbox between check and close.
Task<bool> ChainTransfer::close_if_at_rest(std::string id) {
  co_return co_await blocking(access_.executor, [&] {
    const bool may_close =
        is_at_rest(services_.views.find<Sandbox>(id)) && !takes_part_in_copying(access_.store, id);
    if (may_close) log_.set_closed(id, true);
    return may_close;
  });
}

Task<void> ChainTransfer::reopen(std::string id) {
  co_await blocking(access_.executor, [&] { log_.set_closed(id, false); });
  co_await services_.entities.submit(id, Revive{services_.new_id_within(id, id_prefix::operation)},
                                     {});
  for (auto& session :
       co_await services_.on_pool([&] { return services_.views.live_session_ids(id); })) {
    co_await services_.entities.recall_session(std::move(session));
  }
}

std::map<std::string, std::uint64_t> ChainTransfer::sandboxes_with_vm() const {
  std::map<std::string, std::uint64_t> found;
  for (const std::string& id : runners_.busy_sandboxes()) {
    const Sandbox& sandbox = runners_.sandbox_runner(id)->sandbox();
    if (holds_machine(sandbox) && sandbox.tenant != builder_tenant) found[id] = sandbox.step;
  }
  return found;
}

Task<bool> ChainTransfer::has_changed_since_copy(std::string id) const {
  const SandboxRunner* runner = runners_.sandbox_runner(id);
  if (runner == nullptr) co_return true;
  Task<bool> asking = runner->recovery_points()->has_changed();
  co_return co_await std::move(asking);
}

Task<Sandbox> ChainTransfer::copy(std::string id, Path image) const {
  const SandboxRunner* runner = runners_.sandbox_runner(id);
  if (runner == nullptr) throw Failure(in_transition());
  const std::shared_ptr<RecoveryPoints> points = runner->recovery_points();
  co_return co_await points->take(std::move(image));
}

// The chain stays closed, so that an actor that still knows the sandbox cannot begin another.
Task<void> ChainTransfer::remove(std::string id) {
  const auto sandbox = co_await services_.read<Sandbox>(id);
  // Once its actor has answered, the runners have heard of every commit.
  if (services_.recovered) co_await services_.entities.recall_sandbox(id);
  {
    const Semaphore::Guard exclusive = co_await access_.maintenance.acquire();
    co_await blocking(access_.executor, [&] { remove_history_at_once(access_.store, log_, id); });
  }
  co_await runners_.dismiss(sandbox);

  std::vector<std::string> snapshots;
  std::ranges::transform(sandbox.images(), std::back_inserter(snapshots), &Snapshot::id);
  co_await remove_files(id, std::move(snapshots));
}

Task<void> ChainTransfer::remove_files(std::string id, std::vector<std::string> snapshots) const {
  co_await services_.vmm.remove(services_.data.sandboxes() / id);
  for (const std::string& snapshot : snapshots) {
    co_await services_.vmm.remove(services_.data.snapshots() / snapshot);
  }
  co_await services_.on_pool([&] {
    remove_path(services_.data.output(id, "").parent_path());
    services_.secrets.erase_all_of(id);
    for (const std::string& snapshot : snapshots) services_.secrets.erase_all_of(snapshot);
  });
}

Task<void> ChainTransfer::take_in(std::string id, std::vector<Record> records, Events more) {
  runners_.welcome(id);
  const Semaphore::Guard exclusive = co_await access_.maintenance.acquire();
  co_await blocking(access_.executor, [&] {
    log_.set_closed(id, false);
    log_.import_chain(id, records, more);
  });
}

}  // namespace airlock
