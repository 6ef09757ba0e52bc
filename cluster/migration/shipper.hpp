#pragma once

#include "cluster/membership/membership.hpp"
#include "cluster/migration/history_upload.hpp"
#include "cluster/migration/ledger.hpp"

namespace airlock::cluster {

/// Uploads changes to this node's sandboxes to the object store, in the background. History and
/// folders have separate queues, since a folder can take minutes.
class Shipper {
 public:
  /// A sandbox's two upload locks. While they are held, nothing else of it is uploaded.
  using Seal = std::array<KeyedMutex::Lock, 2>;
  using Remover = std::function<Task<void>(std::string sandbox)>;

  struct RecoveryPoint {
    Path image;
    UploadedFolder folder;  ///< Without its files.
  };

  /// `clear_away` is called for a sandbox that has changed, and is not in the log.
  Shipper(Context& context, const Ledger& ledger, Membership& membership, Remover clear_away);

  /// Starts uploading, with any backlog from before a restart. Until then, changes only queue.
  void start();
  void note_change(const std::string& sandbox);

  /// Uploads the history as it is now.
  Task<void> ship_history(std::string sandbox);
  /// Uploads the history and all files that can be now, with every step, and with `point` unless a
  /// later folder is there already.
  Task<void> ship_present(std::string sandbox, std::optional<RecoveryPoint> point);
  /// Uploads everything of a sandbox that is closed for a move, and returns its upload locks.
  Task<Seal> ship_all(std::string sandbox);
  /// Takes the sandbox's upload locks, without uploading anything.
  Task<Seal> seal(std::string sandbox);
  /// Waits until nothing is left to upload, or something fails.
  Task<void> flush();

  [[nodiscard]] std::int64_t backlog() const;
  [[nodiscard]] std::optional<Error> trouble() const;
  [[nodiscard]] std::optional<Error> trouble_of(const std::string& sandbox) const;

 private:
  /// Sandboxes that wait for the same kind of work. Each has one coroutine.
  struct Queue {
    Semaphore lanes;
    Task<void> (Shipper::*work)(std::string);
    /// By sandbox. False while its latest change is uploading.
    std::map<std::string, bool> is_due;
    std::map<std::string, Error> failures;
  };

  struct FolderPass {
    bool with_all_steps = false;
    bool keeps_spare_files = false;
    std::optional<RecoveryPoint> point;
  };

  void add(Queue& queue, const std::string& sandbox);
  Task<void> work_off(Queue& queue, std::string sandbox);
  Task<void> find_backlog();

  Task<void> serve_history(std::string sandbox);
  Task<void> serve_folders(std::string sandbox);
  Task<bool> pass(std::string sandbox, LedgerEntry entry, UploadReason reason);
  Task<void> ship_folders(std::string sandbox, FolderPass wanted);
  Task<void> record_spare_files(std::string sandbox, bool may_have_some);
  Task<void> put_folders(Sandbox sandbox, FolderStore::Holder holder, FolderPass wanted,
                         Manifest& manifest);

  Task<void> tidy();
  Task<void> remove_old_objects(std::string sandbox, LedgerEntry entry);
  Task<void> record_tidying(std::string sandbox, LedgerEntry entry);

  Context& context_;
  const Ledger& ledger_;
  Membership& membership_;
  Remover clear_away_;
  KeyedMutex folders_;  ///< Taken before manifests_.
  KeyedMutex manifests_;
  Queue history_queue_;
  Queue folder_queue_;
  Condition changed_;
  std::set<std::string> untidy_;
  std::uint64_t serials_ = 0;
  bool has_started_ = false;
  bool has_found_backlog_ = false;
};

/// The holder of a sandbox's uploaded files. Throws unless this node owns the sandbox.
FolderStore::Holder holder_of(const Context& context, const std::optional<OwnerEntry>& owner_entry);

}  // namespace airlock::cluster
