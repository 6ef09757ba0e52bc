#include "cluster/migration/shipper.hpp"
#include "base/concurrency.hpp"
#include "events/log/record_parts.hpp"
#include "images/catalog/template_catalog.hpp"

#include <spdlog/spdlog.h>

namespace airlock::cluster {
namespace {

constexpr int history_lanes = 16;
constexpr int folder_lanes = 2;
// Each manifest replaces the last, which in a versioned bucket leaves a version and a marker.
constexpr int upload_delays_per_output = 10;

// A command's secrets are removed with no event, so a crash can leave one in a manifest.
bool is_secret_of_command(const std::string& name) {
  return is_session_id(Path(name).filename().string());
}

}  // namespace

Shipper::Shipper(Context& context, const Ledger& ledger, Membership& membership, Remover clear_away)
    : context_(context),
      ledger_(ledger),
      membership_(membership),
      clear_away_(std::move(clear_away)),
      folders_(context.services.runtime.io),
      manifests_(context.services.runtime.io),
      history_queue_{{context.services.runtime.io, history_lanes}, &Shipper::serve_history},
      folder_queue_{{context.services.runtime.io, folder_lanes}, &Shipper::serve_folders},
      changed_(context.services.runtime.io) {}

void Shipper::start() {
  has_started_ = true;
  changed_.notify();
  spawn(context_.services.runtime.io, find_backlog());
  context_.repeat("removing old uploads", 2 * context_.settings.upload_delay,
                  [this] { return tidy(); });
}

void Shipper::note_change(const std::string& sandbox) { add(history_queue_, sandbox); }

void Shipper::add(Queue& queue, const std::string& sandbox) {
  if (queue.is_due.insert_or_assign(sandbox, true).second) {
    spawn(context_.services.runtime.io, work_off(queue, sandbox));
  }
}

Task<void> Shipper::work_off(Queue& queue, std::string sandbox) {
  co_await changed_.until([this] { return has_started_; });
  while (queue.is_due.at(sandbox)) {
    co_await context_.clock.sleep(context_.settings.upload_delay);
    const Semaphore::Guard lane = co_await queue.lanes.acquire();
    queue.is_due[sandbox] = false;
    if (const std::optional<Error> error = co_await error_from((this->*queue.work)(sandbox))) {
      if (queue.failures.empty()) spdlog::warn("uploads will be tried again: {}", error->message);
      queue.failures.insert_or_assign(sandbox, *error);
      queue.is_due[sandbox] = true;
      changed_.notify();
    } else {
      queue.failures.erase(sandbox);
    }
  }
  queue.is_due.erase(sandbox);
  changed_.notify();
}

Task<void> Shipper::find_backlog() {
  const auto look_at = [this](std::string id) -> Task<void> {
    const LedgerEntry entry = co_await ledger_.read(id);
    if (!entry.is_confirmed) untidy_.insert(id);
    if (entry.manifest.links != co_await context_.chain_transfer.links_of(id) ||
        entry.has_spare_files || std::ranges::any_of(entry.secrets, is_secret_of_command) ||
        !entry.manifest.has_files_of(co_await context_.services.read<Sandbox>(id))) {
      note_change(id);
    }
  };
  for (const std::string& id : co_await context_.chain_transfer.sandboxes()) {
    if (co_await error_from(look_at(id))) note_change(id);
  }
  has_found_backlog_ = true;
  changed_.notify();
}

Task<void> Shipper::serve_history(std::string sandbox) {
  if (co_await context_.epoch_of(sandbox) == 0) co_return co_await clear_away_(sandbox);
  const KeyedMutex::Lock lock = co_await manifests_.lock(sandbox);
  const LedgerEntry entry = co_await ledger_.read(sandbox);
  const bool may_wait = !entry.manifest.open_output.empty() &&
                        abs(context_.clock.now() - entry.written_at) <
                            upload_delays_per_output * context_.settings.upload_delay &&
                        entry.manifest.links == co_await context_.chain_transfer.links_of(sandbox);
  if (may_wait || !co_await pass(sandbox, entry, UploadReason::news)) note_change(sandbox);
  const auto state = co_await context_.services.read<Sandbox>(sandbox);
  if (entry.has_spare_files || !entry.manifest.has_files_of(state)) add(folder_queue_, sandbox);
}

Task<void> Shipper::serve_folders(std::string sandbox) {
  const KeyedMutex::Lock lock = co_await folders_.lock(sandbox);
  co_await ship_folders(sandbox, {});
}

/// Runs one HistoryUpload. The caller holds the sandbox's lock in `manifests_`.
Task<bool> Shipper::pass(std::string sandbox, LedgerEntry entry, UploadReason reason) {
  if (co_await context_.epoch_of(sandbox) == 0) co_return true;
  const std::string last = entry.name;
  const bool is_whole = co_await HistoryUpload(context_, sandbox, serials_).run(entry, reason);
  if (entry.name != last) {
    co_await ledger_.write(sandbox, entry);
    untidy_.insert(sandbox);
  }
  co_return is_whole;
}

Task<void> Shipper::ship_history(std::string sandbox) {
  const KeyedMutex::Lock lock = co_await manifests_.lock(sandbox);
  for (bool is_whole = false; !is_whole;)
    is_whole = co_await pass(sandbox, co_await ledger_.read(sandbox), UploadReason::news);
}

// The history goes first, so that no manifest has a point that is ahead of its events.
Task<void> Shipper::ship_present(std::string sandbox, std::optional<RecoveryPoint> point) {
  const KeyedMutex::Lock lock = co_await folders_.lock(sandbox);
  co_await ship_history(sandbox);
  co_await ship_folders(sandbox, {.with_all_steps = true, .point = std::move(point)});
}

/// The caller holds the sandbox's lock in `folders_`.
Task<void> Shipper::ship_folders(std::string sandbox, FolderPass wanted) {
  const auto state = co_await context_.services.read<Sandbox>(sandbox);
  LedgerEntry uploaded = co_await ledger_.read(sandbox);
  if (state.phase == SandboxPhase::absent || state.tenant == builder_tenant) co_return;
  const std::optional<UploadedFolder>& last = uploaded.manifest.folder;
  if (wanted.point && (!state.exists() || (last && last->step > wanted.point->folder.step)))
    wanted.point.reset();
  if (uploaded.manifest.has_files_of(state, wanted.with_all_steps) && !uploaded.has_spare_files &&
      !wanted.point) {
    co_return;
  }

  const FolderStore::Holder holder = holder_of(context_, co_await context_.owner_entry_of(sandbox));
  co_await record_spare_files(sandbox, true);  // An interrupted upload leaves files held.
  co_await put_folders(state, holder, wanted, uploaded.manifest);
  {
    const KeyedMutex::Lock lock = co_await manifests_.lock(sandbox);
    LedgerEntry entry = co_await ledger_.read(sandbox);
    entry.manifest.folder = uploaded.manifest.folder;
    entry.manifest.snapshots = uploaded.manifest.snapshots;
    if (!co_await pass(sandbox, std::move(entry), UploadReason::amendment)) note_change(sandbox);
  }
  if (wanted.keeps_spare_files) co_return;
  co_await context_.folder_store.keep_only(holder, uploaded.manifest.files());
  co_await record_spare_files(sandbox, false);
}

Task<void> Shipper::record_spare_files(std::string sandbox, bool may_have_some) {
  const KeyedMutex::Lock lock = co_await manifests_.lock(sandbox);
  LedgerEntry entry = co_await ledger_.read(sandbox);
  entry.has_spare_files = may_have_some;
  co_await ledger_.write(sandbox, std::move(entry));
}

// A transition is logged before it touches the folder, so the same step means the same files.
Task<void> Shipper::put_folders(Sandbox sandbox, FolderStore::Holder holder, FolderPass wanted,
                                Manifest& manifest) {
  const NodeServices& services = context_.services;
  const ImageLayout layout =
      context_.format >= cluster_format::packs ? ImageLayout::as_stored : ImageLayout::whole;
  if (!sandbox.exists()) manifest.folder.reset();
  if (wanted.point) {
    const auto stays = []() -> Task<bool> { co_return true; };
    wanted.point->folder.files =
        (co_await context_.folder_store.put(holder, wanted.point->image, layout, stays)).value();
    manifest.folder = wanted.point->folder;
  }
  if (has_resting_folder(sandbox) && !manifest.has_folder_of(sandbox)) {
    const std::optional<StoredFolder> files = co_await context_.folder_store.put(
        holder, services.data.sandboxes() / sandbox.id, layout, [&]() -> Task<bool> {
          co_return (co_await services.read<Sandbox>(sandbox.id)).step == sandbox.step;
        });
    if (files) manifest.folder = {sandbox.step, sandbox.updated_at, *sandbox.provision, *files};
  }

  std::erase_if(manifest.snapshots,
                [&](const auto& stored) { return !sandbox.has_image(stored.first); });
  for (const std::string& id : images_to_upload(sandbox, wanted.with_all_steps)) {
    if (manifest.snapshots.contains(id)) continue;
    const std::optional<StoredFolder> files = co_await context_.folder_store.put(
        holder, services.data.snapshots() / id,
        layout == ImageLayout::whole ? layout : ImageLayout::listed, [&]() -> Task<bool> {
          const auto now = co_await services.read<Sandbox>(sandbox.id);
          co_return std::ranges::count(images_to_upload(now, wanted.with_all_steps), id) > 0;
        });
    if (files) manifest.snapshots[id] = *files;
  }
}

Task<Shipper::Seal> Shipper::ship_all(std::string sandbox) {
  Seal seal{co_await folders_.lock(sandbox)};
  // The guest stands still, so the next owner lets go of what is no longer needed.
  co_await ship_folders(sandbox,
                        {.keeps_spare_files = context_.format >= cluster_format::recovery_points});
  seal[1] = co_await manifests_.lock(sandbox);
  // If the move fails, the next pass removes the secrets that only a move needs.
  note_change(sandbox);
  // This is the last manifest even if an earlier one is still on its way.
  for (bool is_whole = false; !is_whole;) {
    is_whole = co_await pass(sandbox, co_await ledger_.read(sandbox), UploadReason::move);
  }
  const LedgerEntry entry = co_await ledger_.read(sandbox);
  co_await membership_.confirm();
  co_await remove_old_objects(sandbox, entry);
  co_await record_tidying(sandbox, entry);
  co_return seal;
}

Task<Shipper::Seal> Shipper::seal(std::string sandbox) {
  Seal seal{co_await folders_.lock(sandbox)};
  seal[1] = co_await manifests_.lock(sandbox);
  co_return seal;
}

Task<void> Shipper::flush() {
  co_await changed_.until([this] { return (has_found_backlog_ && backlog() == 0) || trouble(); });
}

// Confirms ownership before it removes, so a later owner finds these manifests or newer ones.
Task<void> Shipper::tidy() {
  std::vector<std::pair<std::string, LedgerEntry>> due;
  const auto confirm_and_remove = [&]() -> Task<void> {
    for (auto& [id, entry] : due) entry = co_await ledger_.read(id);
    co_await membership_.confirm();
    co_await for_each_concurrently(due.size(), history_lanes, [&](std::size_t index) -> Task<void> {
      const std::string& id = due[index].first;
      const LedgerEntry& entry = due[index].second;
      if (entry.is_confirmed || entry.name.empty()) co_return;
      co_await remove_old_objects(id, entry);
      const KeyedMutex::Lock lock = co_await manifests_.lock(id);
      co_await record_tidying(id, entry);
    });
  };
  for (const std::string& id : std::exchange(untidy_, {})) due.emplace_back(id, LedgerEntry{});
  if (due.empty()) co_return;
  if (const std::optional<Error> error = co_await error_from(confirm_and_remove())) {
    for (const auto& [id, entry] : due) untidy_.insert(id);
    throw Failure(*error);
  }
}

Task<void> Shipper::remove_old_objects(std::string sandbox, LedgerEntry entry) {
  const std::string root = context_.objects_of(sandbox);
  std::set<std::string> needed;
  for (const auto& [session, segments] : entry.manifest.open_output) {
    for (const OpenSegment& segment : segments) needed.insert(root + segment.object);
  }
  for (const std::string& name : co_await context_.objects.list(root + object::current)) {
    if (name < root + entry.name && !needed.contains(name)) co_await context_.objects.remove(name);
  }
  if (!entry.manifest.erased_record.empty()) {
    const GuestRecord record = (co_await context_.services.read<Sandbox>(sandbox)).record;
    for (const std::string& name : co_await context_.objects.list(root + object::record)) {
      const std::optional<PartName> part = PartName::parse(Path(name).filename().string());
      if (part && record.is_erased(part->batch, part->source))
        co_await context_.objects.remove(name);
    }
  }
  std::vector<std::string> erased;
  std::ranges::transform(entry.manifest.expired_output, std::back_inserter(erased),
                         object::output_of);
  std::ranges::transform(entry.manifest.redacted, std::back_inserter(erased),
                         object::typed_text_of);
  for (const std::string& prefix : erased) {
    for (const std::string& name : co_await context_.objects.list(root + prefix)) {
      co_await context_.objects.remove(name);
    }
  }
}

/// The caller holds the sandbox's lock in `manifests_`.
Task<void> Shipper::record_tidying(std::string sandbox, LedgerEntry entry) {
  LedgerEntry now = co_await ledger_.read(sandbox);
  const auto drop = [](std::vector<std::string>& due, const std::vector<std::string>& removed) {
    return std::erase_if(due, [&](const auto& id) { return std::ranges::count(removed, id) > 0; });
  };
  const std::size_t dropped = drop(now.manifest.expired_output, entry.manifest.expired_output) +
                              drop(now.manifest.redacted, entry.manifest.redacted) +
                              drop(now.manifest.erased_record, entry.manifest.erased_record);
  if (now.name == entry.name) now.is_confirmed = true;
  if (dropped > 0 || now.name == entry.name) {
    co_await ledger_.write(sandbox, std::move(now));
  }
}

std::int64_t Shipper::backlog() const {
  return std::ssize(history_queue_.is_due) +
         std::ranges::count_if(folder_queue_.is_due, [this](const auto& entry) {
           return !history_queue_.is_due.contains(entry.first);
         });
}

std::optional<Error> Shipper::trouble() const {
  for (const Queue* queue : {&history_queue_, &folder_queue_}) {
    if (!queue->failures.empty()) return queue->failures.begin()->second;
  }
  return std::nullopt;
}

std::optional<Error> Shipper::trouble_of(const std::string& sandbox) const {
  for (const Queue* queue : {&history_queue_, &folder_queue_}) {
    if (queue->failures.contains(sandbox)) return queue->failures.at(sandbox);
  }
  return std::nullopt;
}

FolderStore::Holder holder_of(const Context& context,
                              const std::optional<OwnerEntry>& owner_entry) {
  if (!owner_entry || owner_entry->owner.node != context.settings.name) throw given_up_failure();
  return {"sandbox-" + owner_entry->sandbox, owner_entry->guard()};
}

}  // namespace airlock::cluster
