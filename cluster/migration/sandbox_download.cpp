#include "cluster/migration/sandbox_download.hpp"

#include "base/concurrency.hpp"
#include "cluster/migration/prefetches.hpp"
#include "events/log/output_segment.hpp"
#include "events/log/record_parts.hpp"
#include "events/sandbox_status.hpp"
#include "images/catalog/template_catalog.hpp"

namespace airlock::cluster {
namespace {

constexpr std::size_t output_download_lanes = 8;

}  // namespace

Task<void> remove_remains(Context& context, const Ledger& ledger, std::string sandbox) {
  const NodeServices& services = context.services;
  // Another sandbox may share the routing key. Its snapshots are in the log, and are kept.
  std::vector<std::string> snapshots = co_await services.vmm.list(services.data.snapshots());
  co_await services.on_pool([&] {
    std::erase_if(snapshots, [&](const std::string& id) {
      return !is_id(id, id_prefix::snapshot) || routing_key(id) != routing_key(sandbox) ||
             services.views.snapshot(id).has_value();
    });
  });
  co_await context.chain_transfer.remove_files(sandbox, std::move(snapshots));
  co_await ledger.erase(sandbox);
}

Task<void> SandboxDownload::run() {
  const std::optional<Error> error = co_await error_from(fetch_all());
  if (!error) co_return;
  if (error->code != Errc::failed_precondition) throw Failure(*error);
  throw Failure(error->code,
                error->message +
                    "; put it back, or give the sandbox's data up by making the empty object " +
                    context_.objects.address_of(waiver()));
}

std::string SandboxDownload::waiver() const {
  return root_ + object::current + "give-up-" + std::to_string(owner_entry_.owner.epoch);
}

Task<void> SandboxDownload::fetch_all() {
  const NodeServices& services = context_.services;
  const OwnerRecord& owner = owner_entry_.owner;
  co_await remove_remains(context_, ledger_, owner_entry_.sandbox);
  co_await services.require_disk_room();
  co_await ledger_.write(owner_entry_.sandbox, {});

  const bool was_uploaded = co_await fetch_manifest();
  arrival_.move = {owner.from, owner.node, owner.epoch};
  if (owner.is_lost || !was_uploaded) arrival_.move.loss = Loss{owner.from, manifest_.links};
  Events events;
  if (was_uploaded) {
    co_await fetch_history();
    co_await fetch_typed_text();
  } else {
    chain_.add(events.emplace_back(creation()));
  }
  co_await fetch_snapshots();
  co_await fetch_disk();
  co_await fetch_output();
  co_await services.on_pool([this] { store_secrets(); });

  Sandbox arrived = chain_.sandbox;
  for (Event& event : events_of_arrival(std::move(chain_), arrival_, context_.clock.now())) {
    if (event.stream == arrived.id) fold(arrived, event);
    events.push_back(std::move(event));
  }
  if (manifest_.folder) manifest_.folder->step = arrived.step;
  co_await ledger_.write(owner_entry_.sandbox, {.manifest = manifest_, .has_spare_files = true});
  co_await context_.chain_transfer.take_in(owner_entry_.sandbox, std::move(records_),
                                           std::move(events));
}

Task<bool> SandboxDownload::fetch_manifest() {
  std::vector<std::string> names = co_await context_.objects.list(root_ + object::current);
  if (std::ranges::count(names, waiver()) > 0) co_return false;
  std::erase_if(names,
                [](const std::string& name) { return !name.ends_with(object::manifest_suffix); });
  if (names.empty() && !owner_entry_.owner.is_lost) throw damage("its manifest is missing");
  if (names.empty()) co_return false;
  manifest_ = decode_versioned<Manifest>(names.back(), co_await get(names.back()));
  co_return true;
}

Task<void> SandboxDownload::fetch_history() {
  std::deque<ChainLink> links(manifest_.tail.begin(), manifest_.tail.end());
  for (std::string name = manifest_.last_part; !name.empty() && links.size() <= manifest_.links;) {
    const auto part = decode_versioned<HistoryPart>(name, co_await get(root_ + name));
    links.insert(links.begin(), part.events.begin(), part.events.end());
    name = part.previous;
  }
  if (links.empty() || links.size() != manifest_.links) throw damage("its history has a gap");
  co_await context_.services.on_pool([&] {
    for (; !links.empty(); links.pop_front()) {
      const Event event = records_.emplace_back(record_of(links.front())).event();
      chain_.add(event);
      note_link(event);
    }
  });
  if (arrival_.move.loss) arrival_.move.loss->after_time = records_.back().event().time;
}

void SandboxDownload::note_link(const Event& event) {
  const Sandbox& sandbox = chain_.sandbox;
  const std::uint64_t link = records_.size();
  if (manifest_.folder && manifest_.folder->step == sandbox.step && is_at_rest(sandbox))
    link_of_folder_ = link;
  // A command's exit follows the step that it makes due, in the same commit.
  if (const std::vector<StepDue>& due = sandbox.steps.due;
      event.type == StepDue::type || (event.type == SessionExited::type && !due.empty() &&
                                      due.back().cause.subject == event.stream)) {
    links_of_images_[due.back().snapshot] = link;
  }
  if (event.type == IncarnationBegan::type) {
    // After a rollback, the snapshot is the guest as it is then.
    if (const auto snapshot = event.data.get<IncarnationBegan>().snapshot)
      links_of_images_[*snapshot] = link;
    if (!sandbox.inherits) link_of_last_boot_ = link;
  }
  if (event.type == TransitionBegan::type && sandbox.phase == SandboxPhase::capturing) {
    const OperationQueued& operation = sandbox.operations.front();
    const bool rolls_back = operation.kind == OperationKind::rollback_sandbox;
    links_of_images_[rolls_back ? operation.undo : operation.snapshot] = link;
  }
}

Task<void> SandboxDownload::fetch_typed_text() {
  std::vector<std::pair<Record*, std::string>> wanted;
  co_await context_.services.on_pool([&] {
    for (Record& record : records_) {
      const std::string digest = record.typed_text_digest();
      if (digest.empty()) continue;
      const std::string session = record.event().stream;
      if (chain_.sessions.at(session).redacted) continue;
      wanted.emplace_back(&record, root_ + object::typed_text_of(session) + digest);
    }
  });
  co_await for_each_concurrently(
      wanted.size(), output_download_lanes, [&](std::size_t index) -> Task<void> {
        const std::optional<std::string> text = co_await context_.objects.get(wanted[index].second);
        // A lost node may have redacted the text before uploading it, and failed just afterwards.
        const std::optional<Loss>& loss =
            arrival_.move.loss ? arrival_.move.loss : chain_.sandbox.loss;
        const auto link = static_cast<std::uint64_t>(wanted[index].first - records_.data()) + 1;
        if (!text && (!loss || link > loss->after_link))
          throw damage(context_.objects.address_of(wanted[index].second) + " is missing");
        wanted[index].first->typed_text = text.value_or("");
      });
}

// Makes up the first event of a sandbox of which nothing is left but its owner record.
Event SandboxDownload::creation() const {
  Event event{owner_entry_.sandbox, 1, owner_entry_.sandbox, context_.clock.now()};
  const SandboxCreated created{owner_entry_.owner.tenant,
                               {owner_entry_.owner.template_reference},
                               context_.services.new_id("")};
  encode_fact(Sandbox::Fact{created}, event);
  return event;
}

Task<void> SandboxDownload::fetch_snapshots() {
  const Sandbox& sandbox = chain_.sandbox;
  std::erase_if(manifest_.snapshots,
                [&](const auto& stored) { return !sandbox.has_image(stored.first); });
  for (const Snapshot& snapshot : sandbox.images()) {
    if (const auto stored = manifest_.snapshots.find(snapshot.id);
        stored != manifest_.snapshots.end()) {
      const NodeServices& services = context_.services;
      const Path ahead = prefetched(services.data, snapshot.id);
      const Path image = services.data.snapshots() / snapshot.id;
      const bool is_here = co_await services.vmm.has_image(ahead);
      co_await (is_here ? services.vmm.move(ahead, image)
                        : context_.folder_store.get(stored->second, image));
    } else if (arrival_.move.loss) {
      arrival_.move.loss->snapshots.push_back(snapshot.id);
    } else {
      throw damage(snapshot.id + " is missing");
    }
  }
}

Task<void> SandboxDownload::fetch_disk() {
  const Sandbox& sandbox = chain_.sandbox;
  std::optional<Loss>& loss = arrival_.move.loss;
  if (!sandbox.exists() || sandbox.phase == SandboxPhase::deleting || !sandbox.provision) {
    arrival_.is_whole = sandbox.phase != SandboxPhase::creating;
    manifest_.folder.reset();
    co_return;
  }
  arrival_.is_whole = manifest_.has_folder_of(sandbox);
  if (!arrival_.is_whole) {
    if (!loss) throw damage("its disk is missing");
    co_return co_await fetch_substitute_disk();
  }
  if (manifest_.folder->files.empty()) co_return;
  co_await fetch_folder();
  if (!loss) co_return;
  loss->disk_from = manifest_.folder->since;
  loss->kept_memory = sandbox.phase == SandboxPhase::suspended;
}

Task<void> SandboxDownload::fetch_folder() {
  const NodeServices& services = context_.services;
  const Path folder = services.data.sandboxes() / owner_entry_.sandbox;
  co_await context_.folder_store.get(manifest_.folder->files, folder);
  co_await services.vmm.unpack(folder, prefetched(services.data, owner_entry_.sandbox));
}

// Uses the newest of all that was uploaded, or else the template's disk.
Task<void> SandboxDownload::fetch_substitute_disk() {
  const NodeServices& services = context_.services;
  const Sandbox& sandbox = chain_.sandbox;
  const Path folder = services.data.sandboxes() / sandbox.id;
  Loss& loss = *arrival_.move.loss;
  std::optional<UploadedFolder>& newest = manifest_.folder;
  if (newest && newest->files.empty()) newest.reset();
  if (newest && newest->link == 0) newest->link = link_of_folder_;
  for (const auto& [id, files] : manifest_.snapshots) {
    const Snapshot snapshot = sandbox.image(id).value();
    if (snapshot.step && !sandbox.steps.leads_to_current(snapshot.step->number)) continue;
    const std::uint64_t link = links_of_images_[id];
    if (!newest || link > newest->link)
      newest = {0, snapshot.created_at, snapshot.provision, files, link, snapshot.is_disk_only()};
  }

  if (newest) {
    co_await fetch_folder();
    arrival_.disk = newest->provision;
    loss.disk_from = newest->since;
    loss.undone_after_link = newest->link;
    // A keeper boots, so that its clients learn of the loss, and send again what was not synced.
    loss.kept_memory = context_.format >= cluster_format::recovery_points &&
                       !newest->is_disk_only && newest->link > link_of_last_boot_ &&
                       !has_lost_memory(sandbox) && !sandbox.spec.keeps_volume &&
                       co_await services.vmm.has_image(folder);
    newest->is_disk_only = !loss.kept_memory;
  } else if (const std::optional<Error> error = co_await error_from(make_disk_from_template())) {
    if (error->code != Errc::not_found && error->code != Errc::failed_precondition)
      throw Failure(*error);
    co_return;
  }
  if (loss.kept_memory) {
    arrival_.incarnation = services.new_id("");
  } else {
    co_await services.vmm.discard_image(folder);
  }
}

Task<void> SandboxDownload::make_disk_from_template() {
  const NodeServices& services = context_.services;
  const Sandbox& sandbox = chain_.sandbox;
  const auto named = TemplateReference::parse(sandbox.spec.template_reference, sandbox.tenant);
  const Templates::Hold files = services.templates.hold(named.name);

  // Each node builds the stock templates itself, so the very release may not be here.
  Release release;
  const auto resolve_same = [&]() -> Task<void> {
    TemplateReference same = named;
    same.digest_prefix = sandbox.provision->template_digest;
    release = co_await services.templates.resolve(same);
  };
  if (const std::optional<Error> error = co_await error_from(resolve_same())) {
    if (error->code == Errc::service_unavailable) throw Failure(*error);
    release = co_await services.templates.resolve(named);
  }

  Provision provision = *sandbox.provision;
  provision.template_digest = release.digest;
  provision.platform = services.vmm.platform();
  const Path image = co_await services.templates.base_image(release, provision.size);
  co_await services.vmm.clone(image, services.data.sandboxes() / sandbox.id);
  arrival_.disk = std::move(provision);
}

Task<void> SandboxDownload::fetch_output() {
  const NodeServices& services = context_.services;
  const std::vector<std::string> stored = co_await context_.objects.list(root_ + "output/");
  std::map<Path, std::vector<std::string>>
      wanted;  // Each file, with the objects that it is made of.
  for (const auto& [id, session] : chain_.sessions) {
    const Path folder = services.data.output(owner_entry_.sandbox, id);
    if (session.phase == SessionPhase::running && manifest_.open_output.contains(id)) {
      for (const OpenSegment& open : manifest_.open_output.at(id)) {
        wanted[segment::path_of(folder, open.offset)].push_back(root_ + open.object);
      }
    }
    if (!session.has_finished_output()) continue;
    const std::string prefix = root_ + object::finished_output(id, session.output.sha256);
    const std::size_t before = wanted.size();
    for (auto name = std::ranges::lower_bound(stored, prefix);
         name != stored.end() && name->starts_with(prefix); ++name) {
      wanted[segment::path_of(folder, std::stoull(name->substr(prefix.size())))] = {*name};
    }
    // A lost node may have expired the output, and failed before uploading that event.
    if (wanted.size() == before && !arrival_.move.loss)
      throw damage("the output of " + id + " is missing");
  }
  if (chain_.sandbox.record.bytes > 0) {
    for (const std::string& name : co_await context_.objects.list(root_ + object::record)) {
      const std::optional<PartName> part = PartName::parse(Path(name).filename().string());
      if (part && part->is_kept_by(chain_.sandbox.record))
        wanted[services.data.record(owner_entry_.sandbox) / part->text()] = {name};
    }
  }

  const auto fetch_next = [&](std::size_t /*index*/) -> Task<void> {
    const auto file = wanted.extract(wanted.begin());
    std::string bytes;
    for (const std::string& name : file.mapped()) bytes += co_await get(name);
    co_await services.on_pool([&] {
      make_folder(file.key().parent_path());
      replace_file(file.key(), bytes);
    });
  };
  co_await for_each_concurrently(wanted.size(), output_download_lanes, fetch_next);
}

void SandboxDownload::store_secrets() const {
  const Sandbox& sandbox = chain_.sandbox;
  for (const auto& [name, text] : manifest_.secrets) {
    const std::string holder = Path(name).parent_path();
    if (holder == sandbox.id ? !sandbox.exists() : !manifest_.snapshots.contains(holder)) continue;
    make_folder(context_.services.data.secrets() / holder);
    replace_file(context_.services.data.secrets() / name, text);
  }
}

Task<std::string> SandboxDownload::get(std::string name) const {
  std::optional<std::string> bytes = co_await context_.objects.get(name);
  if (!bytes) throw damage("the object " + context_.objects.address_of(name) + " is missing");
  co_return std::move(*bytes);
}

Failure SandboxDownload::damage(const std::string& what) const {
  return {Errc::failed_precondition,
          "the upload of " + owner_entry_.sandbox + " is damaged: " + what};
}

}  // namespace airlock::cluster
