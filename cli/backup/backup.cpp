#include "cli/backup/backup.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "actors/backup/staging.hpp"
#include "actors/backup/staging_area.hpp"
#include "cli/api_client.hpp"
#include "cli/backup/archive.hpp"

namespace airlock::cli {
namespace {

Path full_path_of(const std::string& path) {
  if (path.empty() || path.starts_with('~')) {
    throw Failure(Errc::invalid_request, "write the backup's path in full");
  }
  return weakly_canonical(std::filesystem::absolute(path));
}

void require_outside(const Path& inner, const Path& outer) {
  if (*inner.lexically_relative(outer).begin() == "..") return;
  throw Failure(Errc::invalid_request,
                inner.string() + " is within " + outer.string() + "; choose a folder outside it");
}

// Another user's files in the directory would lock its server out.
void require_own_data_directory(const DataDirectory& data) {
  struct stat status{};
  if (stat((data.root() / "airlock.json").c_str(), &status) != 0) {
    if (errno != ENOENT) throw_system_failure("read " + data.root().string());
    throw Failure(Errc::not_found, data.root().string() + " is not an Airlock data directory");
  }
  if (status.st_uid == geteuid()) return;
  throw Failure(Errc::forbidden, "run this as the user who owns " + data.root().string());
}

StagedBackup stage_into(const StagingArea& area, const DataDirectory& data) {
  if (const std::optional<Endpoint> server = find_server(data)) {
    return ApiClient(*server, &interruption())
        .call({"POST", "/admin/api/v1/backups", {{"staging_area", area.name()}}})
        .get<StagedBackup>();
  }
  if (data.is_claimed()) {
    throw Failure(Errc::not_ready, "a server is starting on " + data.root().string() +
                                       ", or another command is using it; try again");
  }
  const File claim = data.claim();
  remove_path(data.addresses());  // Or clients would take this claim for the last server's.
  StagingArea::remove_abandoned(data);
  return stage_without_server(data, StagingArea::copy_in(data, area.name()));
}

std::string describe_size(const BackupSize& size) {
  return fmt::format("{} files, {:.1f} MiB", size.files,
                     static_cast<double>(size.bytes) / (1024 * 1024));
}

}  // namespace

int back_up(const BackupOptions& options) try {
  const StopSignal& stop = interruption();
  const DataDirectory data(options.data_dir);
  const Path destination = full_path_of(options.backup);
  require_own_data_directory(data);
  require_outside(destination, data.root());
  FreshFolder backup(destination);

  const auto now = std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
  const StagingArea area(data);
  const StagedBackup staged = stage_into(area, data);
  const BackupSize size = write_backup(StagingArea::copy_in(data, area.name()).root(), destination,
                                       {.created_at = now, .position = staged.position}, stop);
  backup.keep();
  fmt::print("Backed up the log to position {}: {}.\n", staged.position, describe_size(size));
  fmt::print("Sandboxes: {}, of which {} had a VM and will come back stopped.\n", staged.sandboxes,
             staged.without_memory);
  return 0;
} catch (const Stopped&) {
  return interrupted_status();
}

int restore_backup(const BackupOptions& options) try {
  const StopSignal& stop = interruption();
  const DataDirectory data(options.data_dir);
  const Path source = full_path_of(options.backup);
  const BackupHeader header = read_backup_manifest(source, [](const BackupEntry& /*entry*/) {});
  require_outside(data.root(), source);
  FreshFolder folder(data.root());

  const BackupSize size = read_backup(source, data.root(), stop);
  std::ignore = data.claim();  // It refuses a newer layout, and makes the empty folders.
  folder.keep();
  fmt::print("Restored the backup of {}, with the log to position {}: {}.\n",
             format_instant(header.created_at), header.position, describe_size(size));
  return 0;
} catch (const Stopped&) {
  return interrupted_status();
}

}  // namespace airlock::cli
