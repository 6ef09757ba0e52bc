#include "replay-tools/log_verifier.hpp"

#include <fmt/core.h>

#include <bit>
#include <unordered_map>

#include "base/crypto.hpp"
#include "events/log/log_keys.hpp"
#include "replay-tools/stored_output.hpp"
#include "replay-tools/stored_record.hpp"

namespace airlock::replay {
namespace {

// Beyond this many, a chain's last hash is looked up again.
constexpr std::size_t remembered_chains_max = 16384;

struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Stands for a set of keys with their values, whatever their order. Looking up each event's index
/// entries would take longer than all the rest, so the entries that the events call for are
/// summed, and those that are stored are taken away again.
class EntrySum {
 public:
  void add(std::string_view key, std::string_view value) { sum_ += mix(key, value); }
  void remove(std::string_view key, std::string_view value) { sum_ -= mix(key, value); }
  [[nodiscard]] bool is_empty() const { return sum_ == 0; }

 private:
  std::size_t mix(std::string_view key, std::string_view value) {
    return std::hash<std::string>{}(buffer_.assign(key).append(value));
  }

  std::size_t sum_ = 0;
  std::string buffer_;
};

/// A record, and what it says about its own place.
struct Entry {
  explicit Entry(const Record& stored)
      : record(stored),
        json(Json::parse(stored.bytes)),
        type(json.at("type").get_ref<const std::string&>()),
        sandbox(json.at("sandbox").get_ref<const std::string&>()),
        stream(json.at("stream").get_ref<const std::string&>()),
        link(json.at("link")),
        sequence(json.at("sequence")) {}

  [[nodiscard]] std::string chain_key() const {
    return log_key::chain(sandbox) + encode_ordinal(link);
  }
  [[nodiscard]] std::string stream_key() const {
    return log_key::stream(stream) + encode_ordinal(sequence);
  }

  [[noreturn]] void blame(std::string_view why) const {
    throw Damage(fmt::format("the first bad event is at position {} ({}, link {} of {}): {}",
                             record.position, type, link, sandbox, why));
  }

  const Record& record;
  Json json;
  const std::string& type;
  const std::string& sandbox;
  const std::string& stream;
  std::uint64_t link;
  std::uint64_t sequence;
};

void for_each_entry(const Archive& archive, const std::function<void(const Entry&)>& check) {
  archive.store.scan(log_key::records, "", [&](std::string_view key, std::string_view stored) {
    if (key.size() != ordinal_bytes) throw Damage("the log has a record with no position");
    const Record record = Record::from_stored(decode_ordinal(key), stored);
    try {
      check(Entry(record));
    } catch (const Json::exception& /*quotes the record*/) {
      throw Damage(fmt::format(
          "the first bad event is at position {}: it is not a well-formed event", record.position));
    }
    return true;
  });
}

class LogVerifier {
 public:
  LogVerifier(const Archive& archive, LogReport& report) : archive_(archive), report_(report) {}

  void run() {
    for_each_entry(archive_, [this](const Entry& entry) { check_event(entry); });
    for (const std::string_view index : {log_key::chains, log_key::streams, log_key::heads}) {
      std::string key;
      archive_.store.scan(index, "", [&](std::string_view rest, std::string_view value) {
        expected_.remove(key.assign(index).append(rest), value);
        return true;
      });
    }
    if (!expected_.is_empty()) find_wrong_entry();
    report_.events_removed += archive_.log.removed_count();
    const std::uint64_t accounted = report_.events + report_.events_removed;
    if (accounted != archive_.log.last_position()) {
      throw Damage(
          fmt::format("it has taken {} events, but {} are there or were removed or have moved away",
                      archive_.log.last_position(), accounted));
    }
  }

 private:
  [[nodiscard]] bool is_going(const std::string& sandbox) const {
    return std::ranges::find(going_, sandbox) != going_.end();
  }

  void check_event(const Entry& entry) {
    const std::string position = encode_ordinal(entry.record.position);
    expected_.add(entry.chain_key(), position);
    expected_.add(entry.stream_key(), position);
    if (is_going(entry.sandbox)) {
      ++report_.events_removed;
      return;
    }
    extend_chain(entry);
    if (!archive_.accounts_for_text(entry.record)) entry.blame("its text was changed or removed");
    if (entry.type == SessionExited::type) check_output_of(entry);
    if (entry.type == RecordExtended::type) check_record_of(entry);
    if (entry.type == SandboxCreated::type) check_citation(entry);
    ++report_.events;
  }

  void extend_chain(const Entry& entry) {
    if (heads_.size() >= remembered_chains_max) heads_.clear();
    std::string& head = heads_[entry.sandbox];
    if (head.empty()) head = head_before(entry);
    const std::uint64_t due = decode_ordinal(head) + 1;
    if (entry.link != due) entry.blame(fmt::format("link {} should have come next", due));
    if (sha256(head.substr(ordinal_bytes) + entry.record.bytes) != entry.record.hash) {
      entry.blame("its hash is not that of its content and the event before it");
    }
    const std::string key = log_key::head(entry.sandbox);
    if (entry.link == 1) {
      ++report_.chains;
    } else {
      expected_.remove(key, head);
    }
    head = encode_ordinal(entry.link) + entry.record.hash;
    expected_.add(key, head);
  }

  [[nodiscard]] std::string head_before(const Entry& entry) const {
    if (entry.link <= 1) return encode_ordinal(0) + hash_before_chain();
    Result<Record> before = attempt([&] { return archive_.record(entry.sandbox, entry.link - 1); });
    if (before.error() != nullptr || before.value().position >= entry.record.position) {
      entry.blame("the event before it in its chain is missing");
    }
    return encode_ordinal(entry.link - 1) + before.value().hash;
  }

  void check_output_of(const Entry& entry) {
    const OutputCheck check = check_output(archive_.data.output(entry.sandbox, entry.stream),
                                           entry.json.at("data").at("output").get<OutputSummary>());
    if (!check.fault) {
      ++report_.outputs;
      if (check.first_offset > 0) ++report_.outputs_shortened;
    } else if (archive_.accounts_for_lack_of_output(archive_.session(entry.stream))) {
      ++report_.outputs_expired;
    } else {
      report_.is_in_output = true;
      entry.blame(fmt::format("the output of {} {}", entry.stream, *check.fault));
    }
  }

  void check_record_of(const Entry& entry) {
    const auto extended = entry.json.at("data").get<RecordExtended>();
    for (const RecordPart& part : extended.parts) {
      const auto read =
          attempt([&] { return record_reader_.read(archive_, entry.record, extended, part); });
      if (read.error() == nullptr) continue;
      report_.is_in_output = true;
      entry.blame(read.error()->message);
    }
  }

  void check_citation(const Entry& entry) {
    const Json& data = entry.json.at("data");
    if (!data.contains("ancestry") || data.at("ancestry").is_null()) return;
    const auto ancestry = data.at("ancestry").get<Ancestry>();
    if (is_going(ancestry.parent) || !archive_.position_of(ancestry.parent, 1)) {
      ++report_.citations_of_removed;
      return;
    }
    // The parent may have gone on between the citing and the commit.
    for (std::uint64_t link = links_before(ancestry.parent, entry.record.position); link > 0;
         --link) {
      if (to_hex(archive_.record(ancestry.parent, link).hash) != ancestry.parent_head) continue;
      ++report_.citations;
      return;
    }
    check_citation_of_moved(entry, ancestry);
  }

  /// A parent that has moved here can follow its child in the log, or have lost the cited event.
  void check_citation_of_moved(const Entry& entry, const Ancestry& ancestry) {
    bool is_there = false;
    bool has_moved = false;
    // A repair can have cut the parent's chain short.
    const std::optional<std::string> repaired = archive_.store.get(log_key::repaired);
    bool has_lost_some = repaired && entry.record.position <= decode_ordinal(*repaired);
    archive_.walk_chain(ancestry.parent, 0, [&](std::uint64_t /*link*/, const Record& record) {
      is_there = is_there || to_hex(record.hash) == ancestry.parent_head;
      if (const Event event = record.event(); event.type == SandboxMoved::type) {
        has_moved = true;
        has_lost_some = has_lost_some || event.data.get<SandboxMoved>().loss;
      }
      return true;
    });
    if (!(is_there && has_moved) && !has_lost_some) {
      entry.blame("the hash that it cites is not in the chain of its parent " + ancestry.parent);
    }
    ++(is_there ? report_.citations : report_.citations_of_removed);
  }

  [[nodiscard]] std::uint64_t links_before(const std::string& sandbox,
                                           std::uint64_t position) const {
    std::uint64_t links = 0;
    for (std::uint64_t step = std::bit_floor(position); step > 0; step /= 2) {
      if (archive_.position_of(sandbox, links + step).value_or(position) < position) links += step;
    }
    return links;
  }

  /// The slow way, for a log that is known to have one.
  [[noreturn]] void find_wrong_entry() const {
    for_each_entry(archive_, [this](const Entry& entry) { check_entries_of(entry); });
    for (const std::string_view index : {log_key::chains, log_key::streams}) {
      archive_.store.scan(index, "", [&](std::string_view key, std::string_view position) {
        check_is_called_for(index, key, position);
        return true;
      });
    }
    archive_.store.scan(log_key::heads, "", [&](std::string_view id, auto /*head*/) {
      const std::string sandbox(id);
      const std::uint64_t length = archive_.chain_length(sandbox);
      if (archive_.position_of(sandbox, length)) return true;
      throw Damage(fmt::format("the head of {} is link {}, which is missing", sandbox, length));
    });
    throw Damage("the log's indexes do not match its events");
  }

  void check_entries_of(const Entry& entry) const {
    const KeyValueStore& store = archive_.store;
    const std::string position = encode_ordinal(entry.record.position);
    if (store.get(entry.chain_key()) != position) entry.blame("its chain's index does not have it");
    if (store.get(entry.stream_key()) != position)
      entry.blame("its stream's index does not have it");
    if (!is_going(entry.sandbox) && archive_.chain_length(entry.sandbox) <= entry.link &&
        store.get(log_key::head(entry.sandbox)) != encode_ordinal(entry.link) + entry.record.hash) {
      entry.blame("its chain's head does not lead to it");
    }
  }

  void check_is_called_for(std::string_view index, std::string_view rest,
                           std::string_view position) const {
    if (position.size() != ordinal_bytes || rest.size() <= ordinal_bytes) {
      throw Damage(fmt::format("the index {} has a malformed entry", index));
    }
    const std::string stored =
        archive_.store.get(log_key::record(decode_ordinal(position))).value_or("");
    if (!stored.empty()) {
      const Record record = Record::from_stored(0, stored);
      const Entry entry(record);
      const std::string key = std::string(index).append(rest);
      if (key == entry.chain_key() || key == entry.stream_key()) return;
    }
    const std::size_t split = rest.size() - ordinal_bytes;
    throw Damage(fmt::format("the first bad event is at position {} ({} {} of {}): it is missing",
                             decode_ordinal(position), index == log_key::chains ? "link" : "number",
                             decode_ordinal(rest.substr(split)), rest.substr(0, split - 1)));
  }

  const Archive& archive_;
  LogReport& report_;
  RecordReader record_reader_;
  std::unordered_map<std::string, std::string> heads_;  ///< As the log stores them.
  EntrySum expected_;
  std::vector<std::string> going_ = archive_.log.chains_being_removed();
};

}  // namespace

LogReport verify_log(const Archive& archive) {
  LogReport report;
  try {
    LogVerifier(archive, report).run();
  } catch (const Damage& damage) {
    report.fault = damage.what();
  } catch (const std::exception& exception) {
    report.fault = fmt::format("after {} good events: {}", report.events, exception.what());
  }
  return report;
}

}  // namespace airlock::replay
