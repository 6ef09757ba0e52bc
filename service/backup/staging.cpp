#include "service/backup/staging.hpp"

#include <unistd.h>

#include "actors/runners/held_disks.hpp"
#include "events/log/log_folder.hpp"
#include "events/log/output_segment.hpp"
#include "projections/projector.hpp"
#include "projections/views.hpp"
#include "service/host/pool_store.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock {
namespace {

using Carry = bool (*)(const Path& from, const Path& to);

/// False if the file has gone.
bool link_for_backup(const Path& from, const Path& to) {
  if (link(from.c_str(), to.c_str()) == 0) return true;
  if (errno == ENOENT) return false;
  // A copy will do, but not of a disk, which may be in use.
  if (from.filename() == machine_file::disk) throw_system_failure("link " + from.string());
  share_file(from, to);
  return true;
}

bool copy_for_backup(const Path& from, const Path& to) {
  const std::optional<File> file = File::open_if_present(from, O_RDONLY);
  if (file) File(to, O_WRONLY | O_CREAT).write_at(0, file->read_at(0, file->size()));
  return file.has_value();
}

/// Whether a file is left out. With a process record, a restored server would adopt the live VM.
bool is_transient_file(const Path& name) {
  using namespace machine_file;
  return name.extension() == ".new" || name == process_record || name == vmm_log;
}

/// Skips files that vanish meanwhile. Files are made before the event that names them and removed
/// after the one that ends them, so the copied log cannot need those.
void carry_files(const Path& from, const Path& to, Carry carry, int depth = 0) {
  std::error_code error;
  std::filesystem::directory_iterator entry(from, error);
  if (!error) create_directories(to);
  for (; !error && entry != end(entry); entry.increment(error)) {
    const Path name = entry->path().filename();
    std::error_code gone;
    if (entry->is_regular_file(gone)) {
      if (!is_transient_file(name)) carry(entry->path(), to / name);
    } else if (depth > 0 && entry->is_directory(gone)) {
      carry_files(entry->path(), to / name, carry, depth - 1);
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    throw Failure(Errc::internal, "cannot list " + from.string() + ": " + error.message());
  }
}

/// Links a sandbox's, snapshot's or start image's folder, without flat memory that is a cache.
void link_machine_folder(const Path& from, const Path& to) {
  carry_files(from, to, [](const Path& file, const Path& link) {
    return is_stored_file(file.filename()) || link_for_backup(file, link);
  });
  if (exists(to)) link_stored_files(from, to);
}

// A parent's record and packs stay, so that later snapshots share pages with the earlier ones.
void drop_memory_image(const Path& folder) {
  if (!has_memory_image(folder)) return;
  for (const std::string& name : list_folder(folder)) {
    if (is_stored_file(name)) std::filesystem::remove(folder / name);
  }
}

enum class BackupShare {
  nothing,  ///< Recovery makes its folder anew, or removes it.
  idle_disk,
  busy_disk,
  disk_and_memory,
};

BackupShare backup_share_of(const Sandbox& sandbox) {
  using enum SandboxPhase;
  switch (sandbox.phase == capturing ? sandbox.origin : sandbox.phase) {
    case absent:
    case creating:
    case rolling_back:
    case deleting:
    case deleted: return BackupShare::nothing;
    case suspended: return BackupShare::disk_and_memory;
    case stopped:
    case failed: return BackupShare::idle_disk;
    case starting:
    case running:
    case pausing:
    case paused:
    case resuming:
    case suspending:
    case restoring:
    case stopping:
    case capturing: return BackupShare::busy_disk;
  }
  std::abort();
}

}  // namespace

void Staging::begin() {
  remove_all(copy_.root());
  create_directory(copy_.root());
  const Views views(store_);
  for (const std::string& id : views.live_sandbox_ids()) {
    for (const auto sandbox = views.find<Sandbox>(id); const Step& step : sandbox.steps.kept) {
      const Path copy = copy_.snapshots() / step.snapshot;
      // It may be dropped meanwhile. Any other fault comes again in the cut.
      const Result<Done> linked = attempt([&] {
        link_machine_folder(data_.snapshots() / step.snapshot, copy);
        return Done{};
      });
      if (linked.error() != nullptr) remove_all(copy);
    }
  }
}

std::vector<Sandbox> Staging::cut() {
  staged_ = {.position = log_.last_position()};
  store_.checkpoint(copy_.log());
  carry_files(data_.secrets(), copy_.secrets(), link_for_backup, 1);
  carry_files(data_.vault(), copy_.vault(), link_for_backup);
  carry_files(data_.templates() / "details", copy_.templates() / "details", link_for_backup);
  for (const std::string& id : list_folder(copy_.snapshots())) {
    if (!exists(data_.snapshots() / id)) remove_all(copy_.snapshots() / id);
  }
  for (const char* part : {"snapshots", "seeds"}) {
    for (const std::string& id : list_folder(data_.root() / part)) {
      if (exists(copy_.root() / part / id)) continue;
      link_machine_folder(data_.root() / part / id, copy_.root() / part / id);
    }
  }

  const Views views(store_);
  std::vector<Sandbox> busy;
  for (const std::string& id : views.live_sandbox_ids()) {
    ++staged_.sandboxes;
    auto sandbox = views.find<Sandbox>(id);
    const BackupShare share = backup_share_of(sandbox);
    if (share == BackupShare::nothing) continue;
    const Path folder = copy_.sandboxes() / id;
    link_machine_folder(data_.sandboxes() / id, folder);
    if (share == BackupShare::disk_and_memory) continue;
    drop_memory_image(folder);
    if (share == BackupShare::busy_disk) busy.push_back(std::move(sandbox));
  }
  staged_.without_memory = busy.size();

  for (const std::string& id : views.live_session_ids()) {
    link_open_output(views.find<Session>(id).sandbox, id);
  }
  return busy;
}

// A suspended guest goes on from the length that is stored, so what it writes after waking here
// must not get into the backup.
void Staging::link_open_output(const std::string& sandbox, const std::string& session) {
  const Path from = data_.output(sandbox, session);
  const Path to = copy_.output(sandbox, session);
  const std::vector<std::uint64_t> segments = segment::list(from);
  create_directories(to);
  // Newest first, since the writer may be dropping the oldest, and there must be no gap.
  for (auto first = segments.rbegin(); first != segments.rend(); ++first) {
    const Path linked = segment::path_of(to, *first);
    if (!link_for_backup(segment::path_of(from, *first), linked)) return;
    if (first == segments.rbegin()) growing_.emplace_back(linked, file_size(linked));
  }
}

void Staging::settle_disk(const std::string& sandbox) const {
  detach_from_running_machine(data_, sandbox, copy_.sandboxes() / sandbox / machine_file::disk);
}

// Base snapshots are made again on demand, and uploads serve only builds that are under way.
void Staging::add_templates() const {
  // What names a layer comes before the layers. The records are 0.1.0's, if not yet imported.
  for (const char* part : {"records", "cache", "layers"}) {
    carry_files(data_.templates() / part, copy_.templates() / part, link_for_backup, 1);
  }
  carry_files(data_.templates() / "logs", copy_.templates() / "logs", copy_for_backup, 1);
}

void Staging::link_finished_output(const std::string& sandbox) const {
  for (const std::string& id : list_folder(data_.output(sandbox, ""))) {
    // A part that is newer than the copy of the log is ignored by its readers.
    if (data_.output(sandbox, id) == data_.record(sandbox))
      carry_files(data_.record(sandbox), copy_.record(sandbox), link_for_backup);
    Session session;
    for (const Event& event : log_.read_stream_until(id, staged_.position)) fold(session, event);
    if (!session.has_finished_output()) continue;
    carry_files(data_.output(sandbox, id), copy_.output(sandbox, id), link_for_backup);
  }
}

StagedBackup Staging::finish() const {
  for (const auto& [linked, size] : growing_) {
    const std::string bytes = File(linked, O_RDONLY).read_at(0, size);
    std::filesystem::remove(linked);
    File(linked, O_WRONLY | O_CREAT | O_EXCL).write_at(0, bytes);
  }
  const std::vector<std::string> going = log_.chains_being_removed();
  for (const auto& entry : std::filesystem::directory_iterator(data_.root() / "output")) {
    const std::string sandbox = entry.path().filename();
    if (std::ranges::count(going, sandbox) == 0) link_finished_output(sandbox);
  }
  carry_files(data_.access(), copy_.access(), copy_for_backup, 2);
  copy_for_backup(data_.root() / old_pool_settings_file, copy_.root() / old_pool_settings_file);
  // Records which cluster this came from, so that a restored copy is refused by that cluster.
  copy_for_backup(data_.cluster() / "identity.json", copy_.root() / "backed-up-node.json");
  for (const char* name : {"key", "airlock.json"}) {
    copy_sparse_file(data_.root() / name, copy_.root() / name);
  }
  return staged_;
}

StagedBackup stage_without_server(const DataDirectory& data, const DataDirectory& copy) {
  thaw_machines(data);
  const std::unique_ptr<KeyValueStore> store = open_log(data);
  const EventLog log(*store, project);
  catch_up_projections(*store, log);
  Staging staging(data, copy, *store, log);
  staging.begin();
  for (const Sandbox& sandbox : staging.cut()) staging.settle_disk(sandbox.id);
  staging.add_templates();
  return staging.finish();
}

}  // namespace airlock
