#pragma once

#include "cluster/migration/shipment.hpp"
#include "service/node_services.hpp"

namespace airlock::cluster {

/// This node's record of what has been uploaded of a sandbox. A new entry is stored before any
/// object that the previous entry names is removed.
struct LedgerEntry {
  int version = 1;
  std::string name;   ///< The last manifest's object name. Empty if this node has written none.
  Manifest manifest;  ///< Without events and secrets.
  bool has_spare_files = false;  ///< It may hold uploaded files that the manifest does not name.
  /// The sandbox was still this node's after the manifest was written, and older objects are gone.
  bool is_confirmed = false;
  std::vector<std::string> secrets;  ///< The names of those in the manifest. Files never change.
  Instant written_at;                ///< When the manifest was.
};
BOOST_DESCRIBE_STRUCT(LedgerEntry, (),
                      (version, name, manifest, has_spare_files, is_confirmed, secrets, written_at))

/// Stores a LedgerEntry per sandbox. One may outlive the sandbox's chain, until its files are gone.
class Ledger {
 public:
  explicit Ledger(const NodeServices& services)
      : services_(services), folder_(services.data.cluster() / "uploaded") {}

  /// Returns an empty entry if none is stored.
  Task<LedgerEntry> read(std::string sandbox) const;
  Task<void> write(std::string sandbox, LedgerEntry entry) const;
  Task<void> erase(std::string sandbox) const;
  Task<std::vector<std::string>> sandboxes() const;

 private:
  const NodeServices& services_;
  Path folder_;
};

}  // namespace airlock::cluster
