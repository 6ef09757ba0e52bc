#include "service/host/set_aside.hpp"

#include <spdlog/spdlog.h>

#include "actors/runners/held_disks.hpp"
#include "events/log/log_keys.hpp"
#include "events/log/record_parts.hpp"
#include "events/sandbox_status.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr std::chrono::minutes stray_vm_save_timeout{5};

/// Decides what a crash can have left beside this log. Calls wait for the disk.
class FileAccounting {
 public:
  FileAccounting(const Services& services, const KeyValueStore& store)
      : data_(services.data), views_(services.views), log_(services.log), store_(store) {}

  /// If the log has lost events, no stray file may be taken for the remains of a crash.
  [[nodiscard]] bool has_lost_events() const { return has_lost_events_; }

  /// The names of sandboxes and snapshots, or of anything else that lies among them.
  [[nodiscard]] std::set<std::string> unaccounted() const {
    std::set<std::string> names;
    for (const Path& parent :
         {data_.secrets(), data_.start_images(), data_.sandboxes(), data_.snapshots()})
      for (std::string& name : list_folder(parent)) names.insert(std::move(name));
    // `output/` grows with the history, so an ordinary start does not list it.
    if (has_lost_events_) {
      for (std::string& name : list_folder(data_.root() / "output")) names.insert(std::move(name));
    }
    std::erase_if(names, [this](const std::string& name) {
      if (is_id(name, id_prefix::snapshot)) return views_.snapshot(name).has_value();
      return is_id(name, id_prefix::sandbox) && accounts_for_sandbox(name);
    });
    if (!has_lost_events_) drop_known_snapshots(names);
    return names;
  }

 private:
  // A node notes there what it is downloading or removing, and finishes that itself.
  [[nodiscard]] Path ledger() const { return data_.cluster() / "uploaded"; }

  [[nodiscard]] bool accounts_for_sandbox(const std::string& id) const {
    if (store_.get(log_key::head(id))) return true;
    if (has_lost_events_) return false;
    if (exists(ledger() / id)) return true;
    // Before its first event a sandbox can have only secrets, a start image and a pooled VM.
    return !exists(data_.root() / "output" / id) &&
           (exists(data_.pool() / id) || !exists(data_.sandboxes() / id));
  }

  // An event names a snapshot before its files are made. One pass over the chains serves all.
  void drop_known_snapshots(std::set<std::string>& names) const {
    std::map<std::string, std::vector<std::string>, std::less<>> strays;  // By routing key.
    for (const std::string& name : names) {
      if (is_id(name, id_prefix::snapshot)) strays[std::string(routing_key(name))].push_back(name);
    }
    if (strays.empty()) return;
    const auto strays_of = [&](std::string_view sandbox) {
      const auto found =
          is_id(sandbox, id_prefix::sandbox) ? strays.find(routing_key(sandbox)) : strays.end();
      return found == strays.end() ? std::vector<std::string>() : found->second;
    };
    for (const std::string& sandbox : list_folder(ledger())) {
      for (const std::string& id : strays_of(sandbox)) names.erase(id);
    }
    store_.scan(log_key::heads, "", [&](std::string_view sandbox, std::string_view /*head*/) {
      const std::vector<std::string> ids = strays_of(sandbox);
      if (ids.empty()) return true;
      const std::vector<Record> chain = log_.read_chain(sandbox);
      for (const std::string& id : ids) {
        const auto names_it = [&](const Record& record) {
          return record.bytes.find(id) != std::string::npos;
        };
        if (std::ranges::any_of(chain, names_it)) names.erase(id);
      }
      return true;
    });
  }

  const DataDirectory& data_;
  const Views& views_;
  const EventLog& log_;
  const KeyValueStore& store_;
  bool has_lost_events_ = exists(data_.repair_mark());
};

// With its memory saved, the guest keeps its processes and the writes that it has not synced.
Task<void> suspend_stray_vm(const Services& services, Path folder) {
  if (!co_await services.on_pool([&] { return is_directory(folder); })) co_return;
  co_await services.on_pool([&] { thaw_machines(services.data); });
  const auto save = [&]() -> Task<void> {
    const std::shared_ptr<Machine> machine = co_await services.vmm.adopt(folder);
    if (!machine || co_await services.vmm.has_image(folder)) co_return;
    spdlog::warn("suspending the VM in {}, which the log does not know to run", folder.string());
    co_await machine->pause();
    co_await machine->save();
  };
  const Error late{Errc::operation_failed, "it does not answer"};
  if (const std::optional<Error> error =
          co_await error_from(services.runtime.clock.within(stray_vm_save_timeout, save(), late))) {
    spdlog::warn("the VM in {} ends without its memory: {}", folder.string(), error->message);
  }
  co_await services.vmm.halt(folder);
}

void move_aside(const DataDirectory& data, const Path& path, Instant now) {
  spdlog::error("the log does not account for {}, so it is set aside as {}", path.string(),
                data.set_aside(path, now).string());
}

// In this order, what a crash leaves half done is still unaccounted for.
void move_files_aside(const DataDirectory& data, const std::string& name, Instant now) {
  for (const Path& parent : {data.pool(), data.secrets(), data.start_images(), data.snapshots(),
                             data.sandboxes(), data.root() / "output"}) {
    if (exists(symlink_status(parent / name))) move_aside(data, parent / name, now);
  }
}

// No request could reach the output of a command that the log does not know, not even to erase it.
void move_unknown_sessions_aside(const Services& services, Instant now) {
  for (const Path& parent : {services.data.secrets(), services.data.root() / "output"}) {
    for (const std::string& sandbox : list_folder(parent)) {
      if (!is_directory(parent / sandbox)) continue;
      for (const std::string& id : list_folder(parent / sandbox)) {
        if (!is_session_id(id) || services.views.find<Session>(id).exists()) continue;
        move_aside(services.data, parent / sandbox / id, now);
      }
    }
  }
}

// The next batch would take them for the remains of a crash.
void move_unknown_parts_aside(const Services& services, Instant now) {
  for (const std::string& sandbox : list_folder(services.data.root() / "output")) {
    const Path folder = services.data.record(sandbox);
    if (!is_directory(folder)) continue;
    const std::uint64_t batches = services.views.find<Sandbox>(sandbox).record.batches;
    for (const PartName& part : list_parts(folder)) {
      if (part.batch >= batches) move_aside(services.data, folder / part.text(), now);
    }
  }
}

// Only the disk is ever written in place while it has a second name.
void copy_folder_aside(const DataDirectory& data, const Path& folder, Instant now) {
  if (!exists(folder)) return;
  const Path copy = data.place_aside(folder, now);
  make_folder(copy);
  for (const std::string& name : list_folder(folder)) {
    if (!is_regular_file(folder / name) || name == machine_file::process_record) continue;
    if (name == machine_file::disk) {
      copy_sparse_file(folder / name, copy / name);
      sync_path(copy / name);
    } else {
      share_file(folder / name, copy / name);
    }
  }
  sync_path(copy);
  spdlog::error("{} may be newer than the log, so a copy is set aside as {}", folder.string(),
                copy.string());
}

/// Recovery will bring the sandbox into line with a log that may be behind it.
Task<void> protect_from_recovery(const Services& services, Sandbox sandbox, Instant now) {
  using enum SandboxPhase;
  const SandboxPhase phase = sandbox.phase;
  const Path folder = services.data.sandboxes() / sandbox.id;
  const bool will_replace_disk = phase == creating || phase == rolling_back;
  if (will_replace_disk || phase == starting || is_at_rest(sandbox)) {
    co_await suspend_stray_vm(services, folder);
  }
  const bool expects_image = phase == suspending || phase == suspended || phase == restoring;
  if (will_replace_disk || (!expects_image && co_await services.vmm.has_image(folder))) {
    co_await services.on_pool([&] { copy_folder_aside(services.data, folder, now); });
  }
}

}  // namespace

Task<void> set_aside_unaccounted_files(const Services& services, const KeyValueStore& store) {
  const DataDirectory& data = services.data;
  const Instant now = services.runtime.clock.now();
  std::set<std::string> names;
  bool has_lost_events = false;
  co_await services.on_pool([&] {
    const FileAccounting accounting(services, store);
    names = accounting.unaccounted();
    has_lost_events = accounting.has_lost_events();
  });
  for (const std::string& name : names) {
    co_await suspend_stray_vm(services, data.sandboxes() / name);
    co_await services.on_pool([&] { move_files_aside(data, name, now); });
  }
  if (!has_lost_events) co_return;
  co_await services.on_pool([&] { move_unknown_sessions_aside(services, now); });
  co_await services.on_pool([&] { move_unknown_parts_aside(services, now); });
  for (auto& id : co_await services.on_pool([&] { return services.views.live_sandbox_ids(); })) {
    co_await protect_from_recovery(services, co_await services.read<Sandbox>(id), now);
  }
  co_await services.on_pool([&] { remove_path(data.repair_mark()); });
}

}  // namespace airlock
