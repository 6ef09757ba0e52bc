#pragma once

#include "actors/rules/arrival_rules.hpp"
#include "cluster/context.hpp"
#include "cluster/migration/ledger.hpp"

namespace airlock::cluster {

/// Fetches what has been uploaded of a sandbox, and puts it into this node's log and folders.
class SandboxDownload {
 public:
  SandboxDownload(Context& context, const Ledger& ledger, OwnerEntry owner_entry)
      : context_(context),
        ledger_(ledger),
        owner_entry_(std::move(owner_entry)),
        root_(context.objects_of(owner_entry_.sandbox)) {}

  /// The chain is stored last, so a failed run leaves only files, which the next run clears.
  Task<void> run();

 private:
  /// The object that an operator creates to discard a damaged upload and let the sandbox arrive.
  [[nodiscard]] std::string waiver() const;
  Task<void> fetch_all();
  Task<bool> fetch_manifest();
  Task<void> fetch_history();
  Task<void> fetch_typed_text();
  Task<void> fetch_snapshots();
  Task<void> fetch_disk();
  Task<void> fetch_substitute_disk();
  Task<void> fetch_folder();
  void note_link(const Event& event);
  Task<void> make_disk_from_template();
  Task<void> fetch_output();
  void store_secrets() const;
  [[nodiscard]] Event creation() const;
  Task<std::string> get(std::string name) const;
  [[nodiscard]] Failure damage(const std::string& what) const;

  Context& context_;
  const Ledger& ledger_;
  OwnerEntry owner_entry_;
  std::string root_;
  Manifest manifest_;
  std::vector<Record> records_;
  FoldedChain chain_;
  /// The last event that the guest in each image, and in the manifest's folder, is sure to show.
  std::map<std::string, std::uint64_t> links_of_images_;
  std::uint64_t link_of_folder_ = 0;
  std::uint64_t link_of_last_boot_ = 0;
  Arrival arrival_;
};

/// Removes the files, and the ledger's entry, of a sandbox that is not in the log.
Task<void> remove_remains(Context& context, const Ledger& ledger, std::string sandbox);

}  // namespace airlock::cluster
