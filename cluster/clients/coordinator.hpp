#pragma once

#include "base/async.hpp"
#include "cluster/json.hpp"

namespace airlock::cluster {

using Revision = std::int64_t;
using LeaseId = std::int64_t;

struct Entry {
  std::string key;
  std::string value;
  Revision revision = 0;    ///< The revision of the key's last change.
  bool is_removed = false;  ///< Set only by Coordinator::next_changes().
};

/// A transaction's condition: the key was last changed at `revision`, or is absent and `revision`
/// is zero. With `is_prefix`, this must be true of every key with the prefix.
struct Guard {
  std::string key;
  Revision revision = 0;
  bool is_prefix = false;
  bool or_earlier = false;  ///< Also accepts an absent key, or an earlier revision.
};

struct Change {
  std::string key;
  std::optional<std::string> value;  ///< Empty: the key is removed.
  LeaseId lease = 0;                 ///< If set, the key is removed when this lease ends.
};

struct Read {
  std::string key;
  bool is_prefix = false;
  std::string after;      ///< With `is_prefix`: read only the keys that sort after this key.
  std::size_t limit = 0;  ///< The most keys to return. Zero: no limit.
};

/// An etcd transaction. Each list may have up to 128 items, and no key may be changed twice.
struct Step {
  std::vector<Guard> guards;
  std::vector<Change> changes;  ///< Made only if all guards hold.
  std::vector<Read> reads;      ///< Made either way, after the changes.
};

struct Outcome {
  bool held = false;
  Revision revision = 0;                  ///< Of the whole store, after the step.
  std::vector<std::vector<Entry>> found;  ///< For each read, in the order of keys.
};

/// The interface to etcd, through which the nodes agree. Every step is linearizable.
///
/// For the I/O thread only. All calls but next_changes() end within seconds. If no etcd member
/// answers they throw `service_unavailable`; the step may have been applied, or may yet be.
class Coordinator {
 public:
  virtual ~Coordinator() = default;

  virtual Task<Outcome> take(Step step) = 0;

  virtual Task<LeaseId> grant_lease(std::chrono::seconds length) = 0;
  /// Returns false if the lease has expired.
  virtual Task<bool> renew_lease(LeaseId lease) = 0;

  /// Waits for changes below `prefix` after `revision`, and returns some, oldest first. It may
  /// return none. Throws `conflict` if they are no longer kept. It can be cancelled.
  virtual Task<std::vector<Entry>> next_changes(std::string prefix, Revision revision) = 0;

  Task<std::optional<Entry>> get(std::string key);
  /// All keys with the prefix. They are read in pages, so they are not a consistent snapshot.
  Task<std::vector<Entry>> list(std::string prefix);
};

}  // namespace airlock::cluster
