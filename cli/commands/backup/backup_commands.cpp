#include "cli/commands/backup/backup.hpp"
#include "cli/flags/subcommand.hpp"

namespace airlock::cli {

void add_backup_commands(CLI::App& app, Action& chosen) {
  const auto saving = std::make_shared<BackupOptions>();
  CLI::App* backup = app.add_subcommand("backup", "Copy a data directory, also while it is served");
  backup
      ->add_option("DEST", saving->backup, "A new or empty folder, or this directory's last backup")
      ->required();
  backup->add_flag("--verify", saving->verifies,
                   "Read and check all that is kept of the last backup");
  add_data_dir(*backup, saving->data_dir, "The data directory to back up");
  backup->footer(
      "A backup to the same place copies only what is new, and replaces the last once it is "
      "whole.\n"
      "Suspended sandboxes keep their processes. Running ones stand still while their disks are\n"
      "copied, and come back stopped. The backup holds the server's key and all secrets.");
  backup->callback([saving, &chosen] { chosen = [saving] { return back_up(*saving); }; });

  const auto loading = std::make_shared<BackupOptions>();
  CLI::App* restore =
      app.add_subcommand("restore", "Check a backup, and make a data directory of it");
  restore->add_option("SOURCE", loading->backup, "A folder that `airlock backup` wrote")
      ->required();
  add_data_dir(*restore, loading->data_dir, "The data directory to make: new, or empty");
  restore->footer("Then: airlock serve --data-dir DIR");
  restore->callback(
      [loading, &chosen] { chosen = [loading] { return restore_backup(*loading); }; });
}

}  // namespace airlock::cli
