#include "cli/commands/backup/origin.hpp"

#include <sys/file.h>

namespace airlock::cli {
namespace {

constexpr std::size_t data_directory_id_bytes = 16;

Path data_directory_id_file(const DataDirectory& data) { return data.root() / "backup-id"; }

/// Null unless the file is a node's identity.
Json disk_of_node(const Path& identity) {
  const Json stored = Json::parse(read_file(identity).value_or(""), nullptr, false);
  return stored.is_object() ? stored.value("disk", Json()) : Json();
}

// Format 1 has no id. A host that has served alone may have become a node since.
bool has_same_key_and_node(const DataDirectory& data, const Path& files) {
  const Json node = disk_of_node(files / "backed-up-node.json");
  return read_file(files / "key") == data.read_key() &&
         (node.is_null() || node == disk_of_node(data.cluster() / "identity.json"));
}

}  // namespace

std::string data_directory_id(const DataDirectory& data) {
  // Two first backups, to two places, must agree on it.
  const File turn(data.root(), O_RDONLY);
  if (flock(turn.descriptor(), LOCK_EX) != 0) throw_system_failure("lock " + data.root().string());
  if (std::optional<std::string> id = read_file(data_directory_id_file(data))) return *id;
  std::string id = to_hex(random_bytes(data_directory_id_bytes));
  replace_file(data_directory_id_file(data), id);
  return id;
}

void require_backup_of(const DataDirectory& data, const Path& backup, const BackupHeader& header) {
  if (header.version == 1 ? has_same_key_and_node(data, backup / backup_file::whole_files)
                          : header.data_dir_id == data_directory_id(data)) {
    return;
  }
  throw Failure(Errc::conflict, backup.string() + " holds a backup of another data directory" +
                                    (header.data_dir.empty() ? "" : ", at " + header.data_dir) +
                                    "; choose another folder");
}

void inherit_data_directory_id(const DataDirectory& restored, const BackupHeader& header) {
  if (header.data_dir != restored.root().native()) return;
  replace_file(data_directory_id_file(restored), header.data_dir_id);
}

}  // namespace airlock::cli
