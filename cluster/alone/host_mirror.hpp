#pragma once

#include "cluster/alone/local_coordinator.hpp"
#include "cluster/sealing/sealed_stores.hpp"
#include "events/log/data_directory.hpp"

namespace airlock::cluster {

/// Keeps a copy of a lone host's records in its bucket, and restores a host from that.
///
/// It is also the store for all else that the host uploads, and sends the records ahead of each
/// write and removal. So a restored host never has records that are older than an object.
class HostMirror final : public ObjectStore {
 public:
  /// The folder that tells a lone host's data directory from that of a cluster's node.
  static Path folder_in(const DataDirectory& data) { return data.cluster() / "alone"; }

  /// `bucket` must not encrypt.
  HostMirror(Runtime runtime, DataDirectory data, LocalCoordinator& records, Keyring& keyring,
             ObjectStore& bucket);

  /// Makes the bucket this host's, unless it is already. With `restores`, it takes the bucket and
  /// the records over from the last host. Returns this host's name as a node. It can be repeated.
  Task<std::string> claim(bool restores);
  /// Throws wrong_settings() if another host has taken the bucket over, or if that has newer
  /// records.
  Task<void> check_claim();

  /// Uploads the records that have changed.
  Task<void> flush();
  /// Calls flush() every second, and removes records that have expired. Never returns.
  Task<void> follow();

  [[nodiscard]] std::string address_of(const std::string& name) const override {
    return bucket_.address_of(name);
  }
  Task<void> put(std::string name, std::string bytes) override;
  Task<std::optional<std::string>> get(std::string name) override {
    return bucket_.get(std::move(name));
  }
  Task<std::vector<std::string>> list(std::string prefix) override {
    return bucket_.list(std::move(prefix));
  }
  Task<void> remove(std::string name) override;

 private:
  Task<std::string> own_id();
  Task<std::string> take_bucket(bool restores);
  Task<void> open_last_keyring();
  Task<void> fetch_records();
  Task<void> check_claim_if_due();
  Task<void> send_records();

  Runtime runtime_;
  DataDirectory data_;
  LocalCoordinator& records_;
  Keyring& keyring_;
  ObjectStore& bucket_;
  SealedStore sealed_;
  Semaphore flushing_;
  std::optional<Instant> checked_at_;
  Revision sent_revision_ = 0;
  Revision sent_keyring_ = 0;
  std::size_t changes_since_whole_ = 0;
  std::optional<Revision>
      unchecked_revision_;  ///< That at the start, until the bucket has been seen.
  std::uint64_t failures_ = 0;
  std::optional<Error> last_failure_;
};

}  // namespace airlock::cluster
