#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "base/ordinal.hpp"

namespace airlock {

/// New values by key. An empty optional removes the key.
using Changes = std::map<std::string, std::optional<std::string>, std::less<>>;

class KeyLookup {
 public:
  virtual ~KeyLookup() = default;
  [[nodiscard]] virtual std::optional<std::string> get(std::string_view key) const = 0;
};

/// Ordered, durable storage under the log and the projections.
///
/// Any thread may read, and one at a time may write. Calls wait for the disk, so never make them
/// from the I/O thread. Failures are thrown.
class KeyValueStore : public KeyLookup {
 public:
  /// Gets each key without the scanned prefix. Returns whether to go on.
  using Visitor = std::function<bool(std::string_view key, std::string_view value)>;

  /// Visits in order the keys that start with `prefix` and come after `prefix + after`.
  /// The prefix must end in an ASCII character.
  virtual void scan(std::string_view prefix, std::string_view after,
                    const Visitor& visit) const = 0;

  /// Like get(), but empty if that could wait for the disk. So even the I/O thread may call it.
  [[nodiscard]] virtual std::optional<std::optional<std::string>> get_from_memory(
      std::string_view /*key*/) const {
    return std::nullopt;
  }

  /// Stores all changes or none, and returns once they are synced. Readers see none before that.
  virtual void write(const Changes& changes) = 0;

  /// Rewrites the files that still have earlier values of these keys. Writes may go on meanwhile.
  virtual void purge(const std::vector<std::string>& /*keys*/) {}
  /// Like purge() for all keys, which takes as long as copying the store.
  virtual void purge_all() {}

  /// Makes the new folder `folder` a store that holds what this one does now, sharing files with it
  /// where it can. Throws unless the store is on a disk and open for writing.
  virtual void checkpoint(const std::string& folder) const;
};

/// Changes that are not stored yet, laid over what is.
class Transaction final : public KeyLookup {
 public:
  explicit Transaction(const KeyLookup& base) : base_(base) {}
  /// Not copyable: a copy could be mistaken for a nested transaction, and would be expensive.
  Transaction(const Transaction&) = delete;

  [[nodiscard]] std::optional<std::string> get(std::string_view key) const override {
    const auto changed = changes_.find(key);
    return changed == changes_.end() ? base_.get(key) : changed->second;
  }
  void put(std::string key, std::string value) {
    changes_.insert_or_assign(std::move(key), std::move(value));
  }
  void erase(std::string key) { changes_.insert_or_assign(std::move(key), std::nullopt); }
  void absorb(Transaction&& later) {
    changes_.merge(later.changes_);  // It leaves behind the keys that both have.
    for (auto& [key, value] : later.changes_) changes_[key] = std::move(value);
  }
  [[nodiscard]] const Changes& changes() const { return changes_; }

 private:
  const KeyLookup& base_;
  Changes changes_;
};

}  // namespace airlock
