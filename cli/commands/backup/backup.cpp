#include "cli/commands/backup/backup.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/client/api_client.hpp"
#include "cli/commands/backup/backup_writer.hpp"
#include "cli/commands/backup/origin.hpp"
#include "cli/commands/backup/restore.hpp"
#include "cli/terminal/terminal.hpp"
#include "service/backup/staging.hpp"
#include "service/backup/staging_area.hpp"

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
  remove_path(data.addresses());  // Or clients would think that the last server still runs.
  StagingArea::remove_abandoned(data);
  return stage_without_server(data, StagingArea::copy_in(data, area.name()));
}

std::string in_mebibytes(std::uint64_t bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / (1024 * 1024));
}

std::string describe_size(const BackupSize& size) {
  return fmt::format("{} files, {}", size.files, in_mebibytes(size.bytes));
}

}  // namespace

int back_up(const BackupOptions& options) try {
  const StopSignal& stop = interruption();
  const DataDirectory data(options.data_dir);
  const Path destination = full_path_of(options.backup);
  data.require_own();
  require_outside(destination, data.root());
  BackupWriter writer(destination, options.verifies, stop);
  BackupHeader header{.data_dir = data.root(), .data_dir_id = data_directory_id(data)};
  if (const std::optional<BackupHeader>& earlier = writer.earlier()) {
    require_backup_of(data, destination, *earlier);
    header.number = earlier->number + 1;
  }

  header.created_at = std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
  const StagingArea area(data);
  const StagedBackup staged = stage_into(area, data);
  header.position = staged.position;
  const BackupWork work = writer.write(StagingArea::copy_in(data, area.name()).root(), header);
  fmt::print("Backed up the log to position {}: {}.\n", staged.position, describe_size(work.size));
  fmt::print("Read {}, and copied {}.\n", in_mebibytes(work.bytes_read),
             in_mebibytes(work.bytes_copied));
  if (work.blocks_repaired > 0) {
    complain(fmt::format("damaged or missing blocks in {} were written again: {}; check its disk",
                         destination.string(), work.blocks_repaired));
  }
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
  const std::optional<File> reading = lock_backup_for_reading(source, stop);
  const BackupHeader header = read_backup_manifest(source, [](const BackupEntry& /*entry*/) {});
  require_outside(data.root(), source);
  FreshFolder folder(data.root());

  const BackupSize size = read_backup(source, data.root(), stop);
  std::ignore = data.claim();  // It refuses a newer layout, and makes the empty folders.
  inherit_data_directory_id(data, header);
  folder.keep();
  fmt::print("Restored the backup of {}, with the log to position {}: {}.\n",
             format_instant(header.created_at), header.position, describe_size(size));
  return 0;
} catch (const Stopped&) {
  return interrupted_status();
}

}  // namespace airlock::cli
