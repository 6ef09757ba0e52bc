#pragma once

#include <atomic>
#include <set>
#include <span>

#include "events/event.hpp"
#include "events/ids.hpp"
#include "events/log/key_value.hpp"

namespace airlock {

/// An event as the log holds it.
struct Record {
  std::uint64_t position = 0;  ///< From 1, across all streams. Local to this log, and not hashed.
  std::string hash;            ///< SHA-256 of the chain's previous hash and `bytes`.
  std::string bytes;           ///< The event as JSON, with its place in the chain and the epoch.

  /// The user's text, of which `bytes` has only a digest. Empty if there is none or it was erased.
  std::string typed_text;

  /// Decodes a record from the value that the store has for it.
  static Record from_stored(std::uint64_t position, std::string_view stored);

  /// Decodes the event, with its typed text put back.
  [[nodiscard]] Event event() const;
  /// The digest of the typed text, in hex. Empty if the event has none stored outside the chain.
  [[nodiscard]] std::string typed_text_digest() const;
  /// False if `typed_text` is present but does not match its digest.
  [[nodiscard]] bool has_true_text() const;
};

/// The durable, ordered history of every stream. All other state can be rebuilt from it.
///
/// Any thread may read; one thread at a time may commit. Calls wait for the disk.
class EventLog {
 public:
  /// Adds what follows from events of one stream to the transaction that stores them. `position` is
  /// that of the last.
  using Projector =
      std::function<void(Transaction&, std::span<const Event>, std::uint64_t position)>;

  /// Throws if the store holds a log of a newer format.
  EventLog(KeyValueStore& store, Projector projector);

  /// Stores typed text outside the chain from now on, so that it can be erased. Until then it goes
  /// into the chain, as Airlock 0.1.0 expects. `salts` must be thread-safe.
  void keep_text_apart(RandomSource salts);
  /// Turns keep_text_apart() off while a cluster has nodes of 0.1.0, and on again afterwards.
  void allow_text_apart(bool is_allowed) { may_keep_text_apart_ = is_allowed; }
  [[nodiscard]] bool keeps_text_apart() const { return salts_ && may_keep_text_apart_; }

  /// Commits all appends with one sync. Each is stored whole or not at all.
  ///
  /// version_conflict: an event's sequence is not the next of its stream; nothing was stored.
  /// Any other error: the append may or may not be there after a restart.
  std::vector<Result<Done>> commit(std::span<const Events> appends);

  [[nodiscard]] Events read_stream(std::string_view stream, std::uint64_t after_sequence = 0,
                                   std::size_t limit = SIZE_MAX) const;

  [[nodiscard]] std::vector<Record> records_of_stream(std::string_view stream) const;

  /// All records of one sandbox, with those of its sessions and operations, in chain order.
  [[nodiscard]] std::vector<Record> read_chain(std::string_view sandbox,
                                               std::uint64_t after_link = 0,
                                               std::size_t limit = SIZE_MAX) const;

  /// The sandbox's ownership epoch, which each move raises. Zero if there is no such chain.
  [[nodiscard]] std::uint64_t epoch_of(const std::string& sandbox) const;

  /// Stores the chain that another node has written, and `more` of its events, with one sync.
  /// Throws, and stores nothing, unless each hash holds. It counts as a commit.
  void import_chain(const std::string& sandbox, std::span<const Record> records,
                    const Events& more);

  /// Has commit() refuse a chain's events, or take them again. For the committing thread.
  void set_closed(const std::string& sandbox, bool closed);

  /// The hash of the sandbox's latest event.
  [[nodiscard]] std::string chain_head(const std::string& sandbox) const;

  /// Visits the records after `position`, in order, while `visit` returns true.
  void scan(std::uint64_t position, const std::function<bool(const Record&)>& visit) const;

  /// The position of the latest event ever stored, even if since removed. 0 if there is none.
  [[nodiscard]] std::uint64_t last_position() const;

  /// The events of a stream that were stored at or before `position`.
  [[nodiscard]] Events read_stream_until(std::string_view stream, std::uint64_t position) const;

  /// A chain is removed in steps, each in a transaction of the committing thread. Between the first
  /// and the last it counts as gone: it takes no event, and readers skip what is left of it.
  static void begin_removal(Transaction& transaction, const std::string& sandbox);
  /// Erases up to `limit` of its oldest events, and returns them.
  Events remove_events(Transaction& transaction, const std::string& sandbox,
                       std::size_t limit) const;
  static void end_removal(Transaction& transaction, const std::string& sandbox);
  [[nodiscard]] std::vector<std::string> chains_being_removed() const;
  /// How many events have been removed in all. With those that are left, that is last_position().
  [[nodiscard]] std::uint64_t removed_count() const;

  /// The latest event of a stream, leaving out those that `transaction` erases.
  [[nodiscard]] std::optional<Event> last_event(const Transaction& transaction,
                                                std::string_view stream) const;

 private:
  /// The latest event that a stream has had staged.
  struct Tail {
    std::string stream;
    std::uint64_t sequence = 0;
  };

  void stage(Transaction& transaction, std::span<const Event> append);
  void stage_run(Transaction& transaction, std::span<const Event> run);
  [[nodiscard]] bool may_extend(const KeyLookup& stored, const Event& event) const;
  [[nodiscard]] Record record_of(const KeyLookup& stored, const Event& event,
                                 std::string_view head) const;
  /// Returns the position.
  std::uint64_t store_link(Transaction& transaction, const Event& event, std::string_view head,
                           const Record& record);
  [[nodiscard]] Tail& tail_slot(std::string_view stream) const;
  void forget_tails() const;
  [[nodiscard]] std::uint64_t epoch_in(const KeyLookup& stored, const std::string& sandbox) const;
  [[nodiscard]] std::vector<Record> read_index(const std::string& prefix, std::uint64_t after,
                                               std::size_t limit) const;

  KeyValueStore& store_;
  Projector projector_;
  RandomSource salts_;
  std::atomic<bool> may_keep_text_apart_ = true;
  std::set<std::string> closed_;
  /// By hash. They spare most appends two searches of the store.
  mutable std::vector<Tail> tails_;
  std::atomic<bool> has_moved_chains_ = false;  ///< Saves a single host a look-up.
};

}  // namespace airlock
