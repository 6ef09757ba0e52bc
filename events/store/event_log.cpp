#include "events/store/event_log.hpp"

#include "events/support/crypto.hpp"

namespace airlock {
namespace {

constexpr int log_format_version = 1;

// Ownership of a sandbox never moves on a single host.
constexpr int owner_epoch = 1;

constexpr const char* log_format_key = "log/format";
constexpr const char* last_position_key = "log/position";
constexpr const char* head_prefix = "log/head/";
constexpr const char* record_prefix = "log/record/";
constexpr const char* removing_prefix = "log/removing/";
constexpr const char* removed_count_key = "log/removed";

std::string stream_prefix(std::string_view stream) {
  return std::string("log/stream/").append(stream) + '/';
}

std::string chain_prefix(std::string_view sandbox) {
  return std::string("log/chain/").append(sandbox) + '/';
}

Record record_from(std::uint64_t position, std::string_view stored) {
  return {position, std::string(stored.substr(0, sha256_bytes)),
          std::string(stored.substr(sha256_bytes))};
}

bool is_next_in_stream(const KeyLookup& stored, const Event& event) {
  const std::string prefix = stream_prefix(event.stream);
  const auto holds = [&](std::uint64_t sequence) {
    return stored.get(prefix + encode_ordinal(sequence)).has_value();
  };
  return !holds(event.sequence) && (event.sequence == 1 || holds(event.sequence - 1));
}

std::string stored_bytes(const Event& event, std::uint64_t link) {
  return to_text({{"type", event.type},
                  {"version", event.version},
                  {"stream", event.stream},
                  {"sequence", event.sequence},
                  {"sandbox", event.sandbox},
                  {"link", link},
                  {"epoch", owner_epoch},
                  {"time", event.time},
                  {"principal", event.cause.principal},
                  {"request_id", event.cause.request_id},
                  {"data", event.data}});
}

}  // namespace

Event Record::event() const {
  Json json = Json::parse(bytes);
  return {.stream = json.at("stream"),
          .sequence = json.at("sequence"),
          .sandbox = json.at("sandbox"),
          .time = json.at("time").get<Instant>(),
          .cause = {json.at("principal"), json.at("request_id")},
          .type = json.at("type"),
          .version = json.at("version"),
          .data = std::move(json.at("data"))};
}

EventLog::EventLog(KeyValueStore& store, Projector projector)
    : store_(store), projector_(std::move(projector)) {
  if (const auto format = store_.get(log_format_key)) {
    require_known_version("the event log", std::stoi(*format), log_format_version);
  } else {
    store_.write({{log_format_key, std::to_string(log_format_version)},
                  {last_position_key, encode_ordinal(0)}});
  }
}

std::vector<Result<Done>> EventLog::commit(std::span<const Events> appends) {
  Transaction batch(store_);
  std::vector<Result<Done>> results;
  results.reserve(appends.size());
  for (const Events& append : appends) {
    results.push_back(attempt([&] {
      Transaction whole(batch);
      for (const Event& event : append) stage(whole, event);
      batch.absorb(std::move(whole));
      return Done{};
    }));
  }
  try {
    if (!batch.changes().empty()) store_.write(batch.changes());
  } catch (const std::exception& exception) {
    // Conflicts too: they may have been with events of this batch.
    results.assign(appends.size(), error_of(exception));
  }
  return results;
}

void EventLog::stage(Transaction& transaction, const Event& event) const {
  if (!is_next_in_stream(transaction, event)) {
    throw Failure(Errc::version_conflict, "another request changed " + event.stream + " first");
  }
  const std::string head_key = head_prefix + event.sandbox;
  const std::string head =
      transaction.get(head_key).value_or(encode_ordinal(0) + std::string(sha256_bytes, 0));
  const std::uint64_t link = decode_ordinal(head) + 1;
  if (link == 1 && transaction.get(removing_prefix + event.sandbox)) {
    throw Failure(Errc::not_found, "the history of " + event.sandbox + " has expired");
  }
  const std::string bytes = stored_bytes(event, link);
  const std::string hash = sha256(head.substr(ordinal_bytes) + bytes);
  const std::uint64_t position = decode_ordinal(transaction.get(last_position_key).value()) + 1;
  const std::string position_bytes = encode_ordinal(position);

  transaction.put(record_prefix + position_bytes, hash + bytes);
  transaction.put(stream_prefix(event.stream) + encode_ordinal(event.sequence), position_bytes);
  transaction.put(chain_prefix(event.sandbox) + encode_ordinal(link), position_bytes);
  transaction.put(head_key, encode_ordinal(link) + hash);
  transaction.put(last_position_key, position_bytes);
  projector_(transaction, event, position);
}

std::vector<Record> EventLog::read_index(const std::string& prefix, std::uint64_t after,
                                         std::size_t limit) const {
  std::vector<Record> records;
  store_.scan(prefix, encode_ordinal(after), [&](std::string_view key, std::string_view position) {
    const auto stored = store_.get(std::string(record_prefix).append(position));
    if (!stored) {
      if (!store_.get(std::string(prefix).append(key)))
        return false;  // Removed since the scan began.
      throw Failure(Errc::internal, "the event log lacks an event that it indexes");
    }
    records.push_back(record_from(decode_ordinal(position), *stored));
    return records.size() < limit;
  });
  return records;
}

Events EventLog::read_stream(std::string_view stream, std::uint64_t after_sequence,
                             std::size_t limit) const {
  Events events;
  for (const Record& record : read_index(stream_prefix(stream), after_sequence, limit)) {
    events.push_back(record.event());
  }
  return events;
}

std::vector<Record> EventLog::read_chain(std::string_view sandbox, std::uint64_t after_link,
                                         std::size_t limit) const {
  return read_index(chain_prefix(sandbox), after_link, limit);
}

std::string EventLog::chain_head(const std::string& sandbox) const {
  return store_.get(head_prefix + sandbox).value().substr(ordinal_bytes);
}

void EventLog::scan(std::uint64_t position, const std::function<bool(const Record&)>& visit) const {
  store_.scan(record_prefix, encode_ordinal(position),
              [&](std::string_view key, std::string_view stored) {
                return visit(record_from(decode_ordinal(key), stored));
              });
}

std::uint64_t EventLog::last_position() const {
  return decode_ordinal(store_.get(last_position_key).value());
}

Events EventLog::read_stream_until(std::string_view stream, std::uint64_t position) const {
  Events events;
  for (const Record& record : read_index(stream_prefix(stream), 0, SIZE_MAX)) {
    if (record.position <= position) events.push_back(record.event());
  }
  return events;
}

void EventLog::begin_removal(Transaction& transaction, const std::string& sandbox) {
  transaction.erase(head_prefix + sandbox);
  transaction.put(removing_prefix + sandbox, encode_ordinal(0));
}

Events EventLog::remove_events(Transaction& transaction, const std::string& sandbox,
                               std::size_t limit) const {
  // The mark says how far the removal has come, so that no step wades through erased keys.
  std::uint64_t link = decode_ordinal(transaction.get(removing_prefix + sandbox).value());
  Events events;
  for (const Record& record : read_chain(sandbox, link, limit)) {
    const Event& event = events.emplace_back(record.event());
    transaction.erase(record_prefix + encode_ordinal(record.position));
    transaction.erase(stream_prefix(event.stream) + encode_ordinal(event.sequence));
    transaction.erase(chain_prefix(sandbox) + encode_ordinal(++link));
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
  for (const Record& record : read_index(stream_prefix(stream), 0, SIZE_MAX)) {
    if (transaction.get(record_prefix + encode_ordinal(record.position))) last = record.event();
  }
  return last;
}

}  // namespace airlock
