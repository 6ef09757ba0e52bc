#pragma once

#include "base/async.hpp"
#include "cluster/json.hpp"

namespace airlock::cluster {

using Revision = std::int64_t;
using LeaseId = std::int64_t;

struct Entry {
  std::string key;
  std::string value;
  Revision revision = 0;    ///< Of its last change.
  bool is_removed = false;  ///< Only among changes.
};

/// Holds if the key was last changed at `revision`, or is absent and that is zero. For a prefix,
/// every key with it must.
struct Guard {
  std::string key;
  Revision revision = 0;
  bool is_prefix = false;
  bool or_earlier = false;  ///< It also holds for a key that is absent, or was changed before that.
};

struct Change {
  std::string key;
  std::optional<std::string> value;  ///< Empty: the key is removed.
  LeaseId lease = 0;                 ///< If set, the key goes when that ends.
};

struct Read {
  std::string key;
  bool is_prefix = false;
  std::string after;      ///< Of a prefix: only the keys that follow this whole key.
  std::size_t limit = 0;  ///< Zero: none.
};

/// One atomic step. Each part may have up to 128 items, and no key may be changed twice.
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

/// What the nodes agree through: etcd, as a seam. Every step is linearizable.
///
/// For the I/O thread only. Calls but next_changes() end within seconds. If no member answers they
/// throw `service_unavailable`, and a step may then have been taken, or may still be.
class Coordinator {
 public:
  virtual ~Coordinator() = default;

  virtual Task<Outcome> take(Step step) = 0;

  virtual Task<LeaseId> grant_lease(std::chrono::seconds length) = 0;
  /// False if it has ended.
  virtual Task<bool> renew_lease(LeaseId lease) = 0;

  /// Waits for changes below `prefix` after `revision`, and returns some, oldest first. It may
  /// return none. Throws `conflict` if they are no longer kept. It can be cancelled.
  virtual Task<std::vector<Entry>> next_changes(std::string prefix, Revision revision) = 0;

  Task<std::optional<Entry>> get(std::string key);
  /// Reads in pages, so the result need not be of one moment.
  Task<std::vector<Entry>> list(std::string prefix);
};

}  // namespace airlock::cluster
