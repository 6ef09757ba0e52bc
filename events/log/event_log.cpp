#include "events/log/event_log.hpp"

#include "base/crypto.hpp"
#include "base/json_text.hpp"
#include "base/shared_guard.hpp"
#include "events/access.hpp"
#include "events/idempotency.hpp"
#include "events/log/log_keys.hpp"
#include "events/moves.hpp"
#include "events/session.hpp"
#include "events/typed_text.hpp"

namespace airlock {
namespace {

constexpr int log_format_version = 2;
constexpr int log_format_with_text_inside = 1;
constexpr std::size_t typed_text_salt_bytes = 16;
constexpr std::size_t remembered_tails = 4096;
constexpr std::string_view replacement_character = "\xEF\xBF\xBD";
constexpr const char* text_digest_member = "text_sha256";

constexpr const char* log_format_key = "log/format";
constexpr const char* last_position_key = "log/position";
constexpr const char* removing_prefix = "log/removing/";
constexpr const char* removed_count_key = "log/removed";

/// Rewrites the stream's records before `sequence`.
void drop_typed_text(Transaction& transaction, const std::string& stream, std::uint64_t sequence) {
  while (--sequence > 0) {
    const std::string position =
        transaction.get(log_key::stream(stream) + encode_ordinal(sequence)).value();
    const std::string key = std::string(log_key::records) + position;
    const Record record = Record::from_stored(0, transaction.get(key).value());
    if (!record.typed_text.empty()) transaction.put(key, record.hash + record.bytes);
  }
}

bool is_next_in_stream(const KeyLookup& stored, const Event& event) {
  const std::string prefix = log_key::stream(event.stream);
  const auto holds = [&](std::uint64_t sequence) {
    return stored.get(prefix + encode_ordinal(sequence)).has_value();
  };
  // A key's earlier claims may have expired, or be on another node.
  const bool may_be_first = event.sequence == 1 || event.stream.starts_with(key_stream_prefix);
  return !holds(event.sequence) && (may_be_first || holds(event.sequence - 1));
}

std::string head_in(const KeyLookup& stored, const std::string& sandbox) {
  return stored.get(log_key::head(sandbox))
      .value_or(encode_ordinal(0) + std::string(sha256_bytes, 0));
}

Json data_of(const Event& event) { return event.pending ? event.pending->tree() : event.data; }

std::string stored_bytes(const Event& event, std::uint64_t link, std::uint64_t epoch,
                         std::string_view typed_text = {}) {
  JsonObject stored;
  (event.pending ? stored.add("data", *event.pending) : stored.add("data", event.data))
      .add("epoch", epoch)
      .add("link", link)
      .add("principal", event.cause.principal)
      .add("request_id", event.cause.request_id)
      .add("sandbox", event.sandbox)
      .add("sequence", event.sequence)
      .add("stream", event.stream);
  if (!typed_text.empty()) stored.add(text_digest_member, to_hex(sha256(typed_text)));
  stored.add("time", event.time).add("type", event.type).add("version", event.version);
  return std::move(stored).text();
}

}  // namespace

// The event and its typed text are split at a newline, which compact JSON never has.
Record Record::from_stored(std::uint64_t position, std::string_view stored) {
  const std::string_view hash = stored.substr(0, sha256_bytes);
  stored.remove_prefix(hash.size());
  const std::string_view bytes = stored.substr(0, stored.find('\n'));
  stored.remove_prefix(std::min(bytes.size() + 1, stored.size()));
  return {position, std::string(hash), std::string(bytes), std::string(stored)};
}

std::string Record::typed_text_digest() const {
  if (bytes.find(text_digest_member) == std::string::npos) return "";
  return Json::parse(bytes).value(text_digest_member, "");
}

bool Record::has_true_text() const {
  return typed_text.empty() || typed_text_digest() == to_hex(sha256(typed_text));
}

Event Record::event() const {
  Json json = Json::parse(bytes);
  Event event{.stream = json.at("stream"),
              .sequence = json.at("sequence"),
              .sandbox = json.at("sandbox"),
              .time = json.at("time").get<Instant>(),
              .cause = {json.at("principal"), json.at("request_id")},
              .type = json.at("type"),
              .version = json.at("version"),
              .data = std::move(json.at("data"))};
  if (json.contains(text_digest_member)) restore_typed_text(event, typed_text);
  return event;
}

EventLog::EventLog(KeyValueStore& store, Projector projector)
    : store_(store), projector_(std::move(projector)), tails_(remembered_tails) {
  if (const auto format = store_.get(log_format_key)) {
    require_known_version("the event log", std::stoi(*format), log_format_version);
  } else {
    store_.write({{log_format_key, std::to_string(log_format_with_text_inside)},
                  {last_position_key, encode_ordinal(0)}});
  }
  store_.scan(log_key::epochs, "",
              [this](std::string_view /*sandbox*/, std::string_view /*epoch*/) {
                has_moved_chains_ = true;
                return false;
              });
}

void EventLog::keep_text_apart(RandomSource salts) { salts_ = std::move(salts); }

std::vector<Result<Done>> EventLog::commit(std::span<const Events> appends) {
  Transaction batch(store_);
  std::vector<Result<Done>> results;
  results.reserve(appends.size());
  for (const Events& append : appends) {
    results.push_back(attempt([&] {
      Transaction whole(static_cast<const KeyLookup&>(batch));
      stage(whole, append);
      batch.absorb(std::move(whole));
      return Done{};
    }));
    if (results.back().error() != nullptr) forget_tails();
  }
  try {
    if (!batch.changes().empty()) store_.write(batch.changes());
  } catch (const std::exception& exception) {
    // Conflicts get this error too: they may have been with events of the batch that failed.
    results.assign(appends.size(), error_of(exception));
    forget_tails();
  }
  return results;
}

EventLog::Tail& EventLog::tail_slot(std::string_view stream) const {
  return tails_[std::hash<std::string_view>()(stream) % remembered_tails];
}

void EventLog::forget_tails() const {
  for (Tail& tail : tails_) tail.stream.clear();
}

// A key's claims can come from other nodes, and so in any order.
bool EventLog::may_extend(const KeyLookup& stored, const Event& event) const {
  const Tail& tail = tail_slot(event.stream);
  const bool follows_tail = tail.stream == event.stream && tail.sequence + 1 == event.sequence &&
                            !event.stream.starts_with(key_stream_prefix);
  return follows_tail || is_next_in_stream(stored, event);
}

void EventLog::stage(Transaction& transaction, std::span<const Event> append) {
  while (!append.empty()) {
    const auto last = std::ranges::adjacent_find(append, [](const Event& one, const Event& next) {
      return next.stream != one.stream || next.sequence != one.sequence + 1;
    });
    const std::size_t count = last == append.end() ? append.size() : last - append.begin() + 1;
    stage_run(transaction, append.first(count));
    append = append.subspan(count);
  }
}

// `run` has events of one stream, with no gap.
void EventLog::stage_run(Transaction& transaction, std::span<const Event> run) {
  const std::string& stream = run.front().stream;
  if (!may_extend(transaction, run.front()))
    throw Failure(Errc::version_conflict, "another request changed " + stream + " first");
  Events altered;
  std::uint64_t position = 0;
  for (std::size_t index = 0; index < run.size(); ++index) {
    const Event& event = run[index];
    const std::string head = head_in(transaction, event.sandbox);
    const Record record = record_of(transaction, event, head);
    position = store_link(transaction, event, head, record);
    if (event.type == SessionRedacted::type)
      transaction.put(std::string(log_key::redactions) + stream, event.sandbox);
    // Storing has replaced any invalid UTF-8, and a rebuild must fold the same as this does.
    if (record.bytes.find(replacement_character) != std::string::npos ||
        record.typed_text.find(replacement_character) != std::string::npos) {
      if (altered.empty()) altered.assign(run.begin(), run.end());
      altered[index] = record.event();
    }
  }
  projector_(transaction, altered.empty() ? run : altered, position);
  Tail& tail = tail_slot(stream);
  tail.stream = stream;
  tail.sequence = run.back().sequence;
}

Record EventLog::record_of(const KeyLookup& stored, const Event& event,
                           std::string_view head) const {
  if (closed_.contains(event.sandbox)) {
    throw Failure(Errc::service_unavailable,
                  event.sandbox + " is moving to another node; try again");
  }
  const std::uint64_t link = decode_ordinal(head) + 1;
  if (link == 1 && stored.get(removing_prefix + event.sandbox)) {
    throw Failure(Errc::not_found, "the history of " + event.sandbox + " has expired");
  }
  const std::uint64_t epoch = event.type == SandboxMoved::type
                                  ? data_of(event).at("epoch").get<std::uint64_t>()
                                  : epoch_in(stored, event.sandbox);
  Record record;
  if (may_have_typed_text(event) && keeps_text_apart()) {
    Event bare = event;
    bare.data = data_of(event);
    bare.pending.reset();
    record.typed_text = take_typed_text(bare, salts_(typed_text_salt_bytes));
    record.bytes = stored_bytes(bare, link, epoch, record.typed_text);
  } else {
    record.bytes = stored_bytes(event, link, epoch);
  }
  return record;
}

void EventLog::import_chain(const std::string& sandbox, std::span<const Record> records,
                            const Events& more) {
  if (store_.get(log_key::head(sandbox)) || store_.get(removing_prefix + sandbox)) {
    throw Failure(Errc::conflict, "the log holds " + sandbox + " already");
  }
  const ScopeExit forget([this] { forget_tails(); });  // The write may fail.
  Transaction transaction(store_);
  for (const Record& record : records) {
    const Event event = record.event();
    const std::string head = head_in(transaction, sandbox);
    if (event.sandbox != sandbox || !is_next_in_stream(transaction, event) ||
        sha256(head.substr(ordinal_bytes) + record.bytes) != record.hash ||
        !record.has_true_text()) {
      throw Failure(Errc::failed_precondition, "the history of " + sandbox +
                                                   " is damaged at link " +
                                                   std::to_string(decode_ordinal(head) + 1));
    }
    projector_(transaction, {&event, 1}, store_link(transaction, event, head, record));
  }
  stage(transaction, more);
  store_.write(transaction.changes());
}

void EventLog::set_closed(const std::string& sandbox, bool closed) {
  if (closed) {
    closed_.insert(sandbox);
  } else {
    closed_.erase(sandbox);
  }
}

std::uint64_t EventLog::epoch_in(const KeyLookup& stored, const std::string& sandbox) const {
  if (!has_moved_chains_) return 1;
  const std::optional<std::string> epoch = stored.get(log_key::epoch(sandbox));
  return epoch ? decode_ordinal(*epoch) : 1;
}

std::uint64_t EventLog::epoch_of(const std::string& sandbox) const {
  return store_.get(log_key::head(sandbox)) ? epoch_in(store_, sandbox) : 0;
}

std::uint64_t EventLog::store_link(Transaction& transaction, const Event& event,
                                   std::string_view head, const Record& record) {
  if (event.type == SessionRedacted::type) {
    drop_typed_text(transaction, event.stream, event.sequence);
  }
  const bool is_new_kind =
      !record.typed_text.empty() || event.sandbox.starts_with(tenant_stream_prefix);
  if (const std::string format = std::to_string(log_format_version);
      is_new_kind && transaction.get(log_format_key) != format) {
    transaction.put(log_format_key, format);
  }
  if (event.type == SandboxMoved::type) {
    has_moved_chains_ = true;
    transaction.put(log_key::epoch(event.sandbox), encode_ordinal(data_of(event).at("epoch")));
  }
  const std::uint64_t link = decode_ordinal(head) + 1;
  const std::string hash = sha256(std::string(head.substr(ordinal_bytes)) + record.bytes);
  const std::uint64_t position = decode_ordinal(transaction.get(last_position_key).value()) + 1;
  const std::string position_bytes = encode_ordinal(position);

  std::string stored = hash + record.bytes;
  if (!record.typed_text.empty()) stored.append("\n").append(record.typed_text);
  transaction.put(log_key::record(position), std::move(stored));
  transaction.put(log_key::stream(event.stream) + encode_ordinal(event.sequence), position_bytes);
  transaction.put(log_key::chain(event.sandbox) + encode_ordinal(link), position_bytes);
  transaction.put(log_key::head(event.sandbox), encode_ordinal(link) + hash);
  transaction.put(last_position_key, position_bytes);
  return position;
}

std::vector<Record> EventLog::read_index(const std::string& prefix, std::uint64_t after,
                                         std::size_t limit) const {
  std::vector<Record> records;
  store_.scan(prefix, encode_ordinal(after), [&](std::string_view key, std::string_view position) {
    const auto stored = store_.get(std::string(log_key::records).append(position));
    if (!stored) {
      if (!store_.get(std::string(prefix).append(key)))
        return false;  // Removed since the scan began.
      throw Failure(Errc::internal, "the event log lacks an event that it indexes");
    }
    records.push_back(Record::from_stored(decode_ordinal(position), *stored));
    return records.size() < limit;
  });
  return records;
}

Events EventLog::read_stream(std::string_view stream, std::uint64_t after_sequence,
                             std::size_t limit) const {
  Events events;
  for (const Record& record : read_index(log_key::stream(stream), after_sequence, limit)) {
    events.push_back(record.event());
  }
  return events;
}

std::vector<Record> EventLog::records_of_stream(std::string_view stream) const {
  return read_index(log_key::stream(stream), 0, SIZE_MAX);
}

std::vector<Record> EventLog::read_chain(std::string_view sandbox, std::uint64_t after_link,
                                         std::size_t limit) const {
  return read_index(log_key::chain(sandbox), after_link, limit);
}

std::string EventLog::chain_head(const std::string& sandbox) const {
  return store_.get(log_key::head(sandbox)).value().substr(ordinal_bytes);
}

void EventLog::scan(std::uint64_t position, const std::function<bool(const Record&)>& visit) const {
  store_.scan(log_key::records, encode_ordinal(position),
              [&](std::string_view key, std::string_view stored) {
                return visit(Record::from_stored(decode_ordinal(key), stored));
              });
}

std::uint64_t EventLog::last_position() const {
  return decode_ordinal(store_.get(last_position_key).value());
}

Events EventLog::read_stream_until(std::string_view stream, std::uint64_t position) const {
  Events events;
  for (const Record& record : records_of_stream(stream)) {
    if (record.position <= position) events.push_back(record.event());
  }
  return events;
}

void EventLog::begin_removal(Transaction& transaction, const std::string& sandbox) {
  transaction.erase(log_key::head(sandbox));
  transaction.erase(log_key::epoch(sandbox));
  transaction.put(removing_prefix + sandbox, encode_ordinal(0));
}

Events EventLog::remove_events(Transaction& transaction, const std::string& sandbox,
                               std::size_t limit) const {
  forget_tails();
  // The mark says how far the removal has come, so that no step wades through erased keys.
  std::uint64_t link = decode_ordinal(transaction.get(removing_prefix + sandbox).value());
  Events events;
  for (const Record& record : read_chain(sandbox, link, limit)) {
    const Event& event = events.emplace_back(record.event());
    transaction.erase(log_key::record(record.position));
    transaction.erase(log_key::stream(event.stream) + encode_ordinal(event.sequence));
    transaction.erase(log_key::chain(sandbox) + encode_ordinal(++link));
  }
  if (events.empty()) return events;
  const std::string removed = transaction.get(removed_count_key).value_or(encode_ordinal(0));
  transaction.put(removed_count_key, encode_ordinal(decode_ordinal(removed) + events.size()));
  transaction.put(removing_prefix + sandbox, encode_ordinal(link));
  return events;
}

void EventLog::end_removal(Transaction& transaction, const std::string& sandbox) {
  transaction.erase(removing_prefix + sandbox);
}

std::vector<std::string> EventLog::chains_being_removed() const {
  std::vector<std::string> sandboxes;
  store_.scan(removing_prefix, "", [&](std::string_view sandbox, std::string_view /*link*/) {
    sandboxes.emplace_back(sandbox);
    return true;
  });
  return sandboxes;
}

std::uint64_t EventLog::removed_count() const {
  return decode_ordinal(store_.get(removed_count_key).value_or(encode_ordinal(0)));
}

std::optional<Event> EventLog::last_event(const Transaction& transaction,
                                          std::string_view stream) const {
  std::optional<Event> last;
  for (const Record& record : records_of_stream(stream)) {
    if (transaction.get(log_key::record(record.position))) last = record.event();
  }
  return last;
}

}  // namespace airlock
