#include "replay-tools/repair.hpp"

#include <algorithm>

#include "base/crypto.hpp"
#include "events/log/log_folder.hpp"
#include "events/log/log_keys.hpp"
#include "events/log/output_writer.hpp"
#include "events/log/record_parts.hpp"
#include "events/moves.hpp"
#include "projections/projector.hpp"
#include "projections/views.hpp"

namespace airlock::replay {
namespace {

constexpr std::size_t salvaged_entries_per_write = 4096;

/// The keys that are made anew from the records that are kept.
constexpr std::array rebuilt_key_prefixes{log_key::chains, log_key::epochs, log_key::heads,
                                          log_key::records, log_key::streams};

/// Runs `read` until it meets damage, and keeps what it did before that.
void read_until_damage(const std::function<void()>& read) {
  std::ignore = attempt([&] { return read(), Done{}; });
}

/// Copies what is readable and consistent from a damaged log into an empty store.
class LogSalvage {
 public:
  LogSalvage(const KeyValueStore& from, KeyValueStore& to) : from_(from), to_(to) {}

  SalvagedLog run(std::uint64_t acknowledged) {
    const EventLog log(to_, project);
    copy_other_keys();
    for (std::string& sandbox : log.chains_being_removed()) going_.insert(std::move(sandbox));
    std::uint64_t last = std::max(acknowledged, log.last_position());
    read_until_damage([&] {
      from_.scan(log_key::records, "", [&](std::string_view position, std::string_view /*record*/) {
        last = std::max(last, decode_ordinal(position));
        return true;
      });
    });
    // One by one, since a scan ends at a damaged block even if that has none of the keys asked for.
    for (std::uint64_t position = 1; position <= last; ++position) read_record(position);
    keep_run();

    if (last_kept_ < last) result_.last_gap = last;
    const std::uint64_t missing = last - result_.events_kept;
    result_.events_lost = missing - std::min(missing, log.removed_count() + events_going_);
    changes_["log/position"] = encode_ordinal(last);
    changes_["log/removed"] = encode_ordinal(missing);
    if (result_.events_lost > 0) changes_[std::string(log_key::repaired)] = encode_ordinal(last);
    to_.write(changes_);
    return result_;
  }

 private:
  struct FoundRecord {
    std::uint64_t position;
    std::string stored;
    std::uint64_t link;
    Event event;
  };

  void write_if_many() {
    if (changes_.size() >= salvaged_entries_per_write) to_.write(std::exchange(changes_, {}));
  }

  void copy_other_keys() {
    constexpr std::string_view all = "log/";
    const auto copy = [&](std::string_view rest, std::string_view value) {
      const std::string key = std::string(all).append(rest);
      const auto is_prefix = [&](std::string_view prefix) { return key.starts_with(prefix); };
      if (std::ranges::any_of(rebuilt_key_prefixes, is_prefix)) return false;
      changes_[key] = std::string(value);
      write_if_many();
      return true;
    };
    read_until_damage([&] { from_.scan(all, "", copy); });
    for (const std::string_view prefix : rebuilt_key_prefixes) {
      std::string past(prefix.substr(all.size()));
      ++past.back();
      read_until_damage([&] { from_.scan(all, past, copy); });
    }
    to_.write(std::exchange(changes_, {}));
  }

  void read_record(std::uint64_t position) {
    auto found = attempt([&]() -> std::optional<FoundRecord> {
      std::optional<std::string> stored = from_.get(log_key::record(position));
      if (!stored) return std::nullopt;
      const std::string line = stored->substr(sha256_bytes);
      const Record record{.bytes = line.substr(0, line.find('\n'))};
      return FoundRecord{position, std::move(*stored),
                         Json::parse(record.bytes).at("link").get<std::uint64_t>(), record.event()};
    });
    if (found.error() != nullptr) {
      // A damaged block can begin in the middle of an append, which must go whole.
      if (!run_.empty()) result_.cut_sandboxes.insert(run_.front().event.sandbox);
      run_.clear();
      return;
    }
    std::optional<FoundRecord>& record = found.value();
    if (!record) return keep_run();
    if (!run_.empty() && (run_.back().event.sandbox != record->event.sandbox ||
                          run_.back().event.cause != record->event.cause)) {
      keep_run();
    }
    run_.push_back(std::move(*record));
  }

  void keep_run() {
    for (const FoundRecord& record : std::exchange(run_, {})) {
      const std::string& sandbox = record.event.sandbox;
      if (going_.contains(sandbox)) {
        ++events_going_;
      } else if (record.link == links_[sandbox] + 1) {
        keep(record);
      } else {
        result_.cut_sandboxes.insert(sandbox);
      }
    }
    write_if_many();
  }

  void keep(const FoundRecord& record) {
    const Event& event = record.event;
    const std::string position = encode_ordinal(record.position);
    const std::string link = encode_ordinal(++links_[event.sandbox]);
    changes_[log_key::record(record.position)] = record.stored;
    changes_[log_key::stream(event.stream) + encode_ordinal(event.sequence)] = position;
    changes_[log_key::chain(event.sandbox) + link] = position;
    changes_[log_key::head(event.sandbox)] = link + record.stored.substr(0, sha256_bytes);
    if (event.type == SandboxMoved::type) {
      changes_[log_key::epoch(event.sandbox)] = encode_ordinal(event.data.at("epoch"));
    }
    ++result_.events_kept;
    if (std::exchange(last_kept_, record.position) + 1 < record.position) {
      result_.last_gap = record.position - 1;
    }
  }

  const KeyValueStore& from_;
  KeyValueStore& to_;
  Changes changes_;
  std::vector<FoundRecord> run_;  ///< The latest records, which may be of one append.
  std::map<std::string, std::uint64_t> links_;
  std::set<std::string> going_;  ///< Chains that retention had begun to remove.
  std::uint64_t events_going_ = 0;
  std::uint64_t last_kept_ = 0;
  SalvagedLog result_;
};

SalvagedLog salvage_into(const Path& folder, const KeyValueStore& from, const DataDirectory& data) {
  const std::unique_ptr<KeyValueStore> fresh = open_rocks_store(folder);
  SalvagedLog salvaged = LogSalvage(from, *fresh).run(acknowledged_position(data));
  salvaged.folder = folder;
  return salvaged;
}

template <class Fact>
void append_fact(EventLog& log, const std::string& stream, const std::string& sandbox,
                 const Fact& fact, Instant now) {
  Event event{stream, log.read_stream(stream).size() + 1, sandbox, now};
  encode_fact(fact, event);
  const std::vector<Events> appends{Events{event}};
  log.commit(appends).front().value();
}

void append_to_session(EventLog& log, const Session& session, const Session::Fact& fact,
                       Instant now) {
  append_fact(log, session.id, session.sandbox, fact, now);
}

void record_erased_parts(const DataDirectory& data, EventLog& log, const Views& views,
                         const Event& event, Instant now) {
  const auto extended = event.data.get<RecordExtended>();
  for (const RecordPart& part : extended.parts) {
    const PartName name{extended.batch, part.source, part.sha256};
    if (part.sha256.empty() || exists(data.record(event.sandbox) / name.text())) continue;
    if (!name.is_kept_by(views.find<Sandbox>(event.sandbox).record)) continue;
    append_fact(log, event.sandbox, event.sandbox, Sandbox::Fact(RecordErased{part.source}), now);
  }
}

// The lost events may have seen such a command start and end, and it must not run twice.
void end_starting_commands(const DataDirectory& data, EventLog& log, const Views& views,
                           Instant now) {
  for (const std::string& id : views.live_session_ids()) {
    const auto session = views.find<Session>(id);
    if (session.phase != SessionPhase::starting) continue;
    const Path folder = data.output(session.sandbox, id);
    SessionExited exited{
        {.reason = Reason{"log_damaged", "the events that told what became of it were lost"}},
        OutputWriter::for_new_command(folder, UINT64_MAX).summary()};
    read_until_damage([&] { exited.output = OutputWriter(folder, UINT64_MAX).summary(); });
    append_to_session(log, session, exited, now);
  }
}

// What a lost redaction or purge has erased is still gone, and would fail every verification. A
// chain that goes on after the last gap has lost nothing, so what it lacks is still reported.
void record_lost_erasures(const DataDirectory& data, const KeyValueStore& store, EventLog& log,
                          std::uint64_t last_gap, Instant now) {
  const Views views(store);
  std::set<std::string> whole_chains;
  std::set<std::string> without_text;
  std::set<std::string> without_output;
  Events record_batches;
  store.scan(log_key::records, "", [&](std::string_view position, std::string_view stored) {
    const Record record = Record::from_stored(decode_ordinal(position), stored);
    const Event event = record.event();
    if (record.position > last_gap) whole_chains.insert(event.sandbox);
    if (event.type == SessionCreated::type && record.typed_text.empty() &&
        !record.typed_text_digest().empty()) {
      without_text.insert(event.stream);
    }
    if (event.type == SessionExited::type && !exists(data.output(event.sandbox, event.stream))) {
      without_output.insert(event.stream);
    }
    if (event.type == RecordExtended::type) record_batches.push_back(event);
    return true;
  });
  for (const std::string& id : without_text) {
    const auto session = views.find<Session>(id);
    if (whole_chains.contains(session.sandbox)) continue;
    if (!session.redacted) append_to_session(log, session, SessionRedacted{}, now);
  }
  for (const std::string& id : without_output) {
    const auto session = views.find<Session>(id);
    if (whole_chains.contains(session.sandbox)) continue;
    if (session.has_finished_output()) append_to_session(log, session, SessionOutputExpired{}, now);
  }
  for (const Event& event : record_batches) {
    if (!whole_chains.contains(event.sandbox)) record_erased_parts(data, log, views, event, now);
  }
}

}  // namespace

std::optional<std::string> find_log_damage(const DataDirectory& data) {
  const Result<Done> checked = attempt([&] {
    require_whole_log(data);
    if (holds_rocks_store(data.log())) check_rocks_tables(data.log());
    return Done{};
  });
  if (checked.error() == nullptr) return std::nullopt;
  // Such as a lack of descriptors or of permission, which no repair should turn into a loss.
  if (checked.error()->code != Errc::failed_precondition && !is_damaged_log(*checked.error())) {
    throw Failure(*checked.error());
  }
  // The remedy follows the semicolon.
  const std::string& message = checked.error()->message;
  return message.substr(0, message.rfind(';'));
}

SalvagedLog salvage_log(const DataDirectory& data) {
  const Path work = data.scratch() / "repair";
  remove_path(work);
  // Only the manifest knows which tables are obsolete, but it may be what is damaged.
  const std::unique_ptr<KeyValueStore> listed = salvage_by_manifest(data.log());
  std::optional<SalvagedLog> first;
  if (listed) first = salvage_into(work / "listed", *listed, data);
  if (first && first->events_lost == 0 && first->events_kept > 0) return *first;
  const SalvagedLog second =
      salvage_into(work / "found", *salvage_by_files(data.log(), work / "files"), data);
  return first && first->events_kept >= second.events_kept ? *first : second;
}

std::optional<Path> install_log(const DataDirectory& data, const SalvagedLog& salvaged,
                                Instant now) {
  {
    const std::unique_ptr<KeyValueStore> store = open_rocks_store(salvaged.folder);
    EventLog log(*store, project);
    catch_up_projections(*store, log);
    if (salvaged.events_lost > 0) {
      // First, since any new event makes its chain look whole.
      record_lost_erasures(data, *store, log, salvaged.last_gap, now);
      end_starting_commands(data, log, Views(*store), now);
    }
  }
  if (salvaged.events_lost > 0 || salvaged.events_kept == 0) replace_file(data.repair_mark(), "");
  std::optional<Path> original;
  if (exists(data.log())) original = data.set_aside(data.log(), now);
  move_path(salvaged.folder, data.log());
  remove_path(salvaged.folder.parent_path());
  return original;
}

}  // namespace airlock::replay
