#pragma once

#include "base/clock.hpp"
#include "base/files.hpp"
#include "cluster/clients/coordinator.hpp"

namespace airlock::cluster {

/// Reads the operator's keys, of which the first is to be in use. Throws wrong_settings(). Blocks.
std::vector<std::string> read_encryption_keys(const Path& file);

/// What a value in etcd is bound to.
inline std::string context_of_record(const std::string& key) { return "etcd " + key; }

/// The data keys under which a cluster encrypts what it stores. They lie in one record, encrypted
/// under a key from the operator's file. For the I/O thread only, but for Keys.
class Keyring {
 public:
  static constexpr const char* record_key = "keyring";

  /// The keys at one moment. Any thread may use them.
  struct Keys {
    std::vector<std::string> data;     ///< Oldest first. New data gets the last.
    std::vector<std::string> retired;  ///< Digests of the operator's earlier keys.

    /// `name` is not stored, and open() needs the same one.
    [[nodiscard]] std::string seal(std::string_view name, std::string_view plain) const;
    [[nodiscard]] std::optional<std::string> open(std::string_view name,
                                                  std::string_view sealed) const;
  };
  using SharedKeys = std::shared_ptr<const Keys>;

  /// `records` must not encrypt. `node` is empty for a host that is alone.
  Keyring(Runtime runtime, Coordinator& records, Path file, std::string node = {})
      : runtime_(std::move(runtime)),
        records_(records),
        file_(std::move(file)),
        node_(std::move(node)) {}

  /// If set, it gets the next record first, and a rotation waits until it has succeeded.
  std::function<Task<void>(std::string record)> before_rotation;

  /// Makes the record, unless there is one.
  Task<void> found();
  /// Rereads the file and the record. Throws wrong_settings() if no key fits.
  Task<void> load();
  /// Like load(), but if the file's first key is new, and all nodes that are up have it, it rotates
  /// to that: the record gets a new data key, and is encrypted under it.
  Task<void> refresh();
  /// Calls refresh() at each `interval`. Never returns.
  Task<void> follow(Duration interval);

  Task<SharedKeys> keys();
  /// Like keys(), but first looks for a newer one if `sealed` names that.
  Task<SharedKeys> keys_for(std::string_view sealed);

 private:
  Task<std::vector<std::string>> read_file_keys() const;
  Task<void> read(bool rotates);
  Task<void> publish(std::vector<std::string> given);
  Task<bool> is_on_all_nodes(std::string key) const;

  Runtime runtime_;
  Coordinator& records_;
  Path file_;
  std::string node_;
  Json published_;
  SharedKeys keys_;
};

}  // namespace airlock::cluster
