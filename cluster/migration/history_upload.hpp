#pragma once

#include "cluster/context.hpp"
#include "cluster/migration/ledger.hpp"

namespace airlock::cluster {

enum class UploadReason : std::uint8_t {
  news,       ///< Routine: a manifest is written only if something has changed.
  amendment,  ///< The caller has edited the manifest, so it is always written.
  move,       ///< The next owner needs the real arguments of masked commands that have not started.
};

/// One pass that uploads what is new in a sandbox's chain and output, and then a manifest.
class HistoryUpload {
 public:
  /// `serials` is the counter from which this server makes unique object names.
  HistoryUpload(Context& context, std::string sandbox, std::uint64_t& serials)
      : context_(context), sandbox_(std::move(sandbox)), serials_(serials) {}

  /// Uploads, and updates `entry` to match, or throws. Returns false if a long backlog needs
  /// another pass.
  Task<bool> run(LedgerEntry& entry, UploadReason reason);

 private:
  Task<OpenOutput> upload_open_output(OpenOutput before);
  Task<std::vector<OpenSegment>> upload_segments(std::string session,
                                                 std::vector<OpenSegment> before);
  Task<bool> upload_events(Manifest& manifest);
  Task<void> upload_finished_output(std::string session, std::string digest);
  Task<void> upload_part(std::string name);
  Task<void> add_secrets(Manifest& manifest, UploadReason reason) const;
  Task<void> put(std::string name, std::string bytes) const;
  std::string new_name(std::string_view suffix);

  Context& context_;
  std::string sandbox_;
  std::uint64_t& serials_;
  std::string prefix_;  ///< Starts the object names that this server makes in this epoch.
};

}  // namespace airlock::cluster
