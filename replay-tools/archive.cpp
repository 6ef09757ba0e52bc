#include "replay-tools/archive.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "events/ids.hpp"
#include "events/log/folding.hpp"
#include "events/log/log_keys.hpp"
#include "events/log/output_erasure.hpp"

namespace airlock::replay {
namespace {

// Tables show the end of an id, since the start is a time.
constexpr std::size_t short_id_digits = 12;

/// The ids that fit what a person typed. It keeps enough of them to show that there are several.
class Candidates {
 public:
  void add(std::string id) {
    if (ids_.size() < 2) ids_.push_back(std::move(id));
  }
  [[nodiscard]] bool empty() const { return ids_.empty(); }
  [[nodiscard]] bool is_ambiguous() const { return ids_.size() > 1; }

  [[nodiscard]] std::string only(const char* noun, const std::string& text) const {
    if (empty()) throw Failure(Errc::not_found, fmt::format("the log has no {} '{}'", noun, text));
    if (!is_ambiguous()) return ids_[0];
    throw Failure(Errc::conflict,
                  fmt::format("'{}' fits more than one {}, such as {} and {}; give the whole id",
                              text, noun, ids_[0], ids_[1]));
  }

 private:
  std::vector<std::string> ids_;
};

/// The start of a UUID, with the hyphens that `text` may lack.
std::optional<std::string> hyphenated(std::string text) {
  std::erase(text, '-');
  if (text.empty() || text.find_first_not_of("0123456789abcdef") != std::string::npos) return {};
  for (const std::size_t hyphen : {8, 13, 18, 23}) {
    if (text.size() > hyphen) text.insert(hyphen, "-");
  }
  return text;
}

Candidates sandboxes_with_id(const Archive& archive, std::string text) {
  Candidates found;
  if (text.starts_with(id_prefix::sandbox)) text.erase(0, id_prefix::sandbox.size());
  const std::optional<std::string> digits = hyphenated(std::move(text));
  if (!digits) return found;
  const std::string start = std::string(id_prefix::sandbox) + *digits;
  if (archive.chain_length(start) > 0) found.add(start);
  archive.store.scan(log_key::head(start), "", [&](std::string_view rest, auto /*head*/) {
    found.add(std::string(start).append(rest));
    return !found.is_ambiguous();
  });
  return found;
}

bool is_deleted(const Archive& archive, const std::string& sandbox) {
  bool deleted = false;
  archive.walk_chain(sandbox, 0, [&](std::uint64_t /*link*/, const Record& record) {
    const Event event = record.event();
    deleted = event.type == StateReached::type &&
              event.data.get<StateReached>().state == SandboxPhase::deleted;
    return !deleted;
  });
  return deleted;
}

Candidates sandboxes_named(const Archive& archive, const std::string& name) {
  Candidates existing;
  Candidates deleted;
  archive.store.scan(log_key::heads, "", [&](std::string_view key, auto /*head*/) {
    if (!key.starts_with(id_prefix::sandbox)) return true;
    const std::string id(key);
    if (name.size() >= short_id_digits && hex_digits_of(id).ends_with(name)) existing.add(id);
    const std::optional<SandboxCreated> created = archive.creation_of(id);
    if (created && created->spec.name == name)
      (is_deleted(archive, id) ? deleted : existing).add(id);
    return !existing.is_ambiguous();
  });
  return existing.empty() ? deleted : existing;
}

Record record_at(const KeyValueStore& store, std::uint64_t position) {
  const std::string stored = store.get(log_key::record(position)).value_or("");
  if (stored.size() < sha256_bytes) {
    throw Failure(
        Errc::internal,
        fmt::format("the log lacks the event at position {}; run `airlock log verify`", position));
  }
  return Record::from_stored(position, stored);
}

std::optional<std::uint64_t> ordinal_at(const KeyValueStore& store, const std::string& key) {
  const std::string stored = store.get(key).value_or("");
  return stored.size() < ordinal_bytes ? std::nullopt : std::optional(decode_ordinal(stored));
}

}  // namespace

const std::string& hash_before_chain() {
  static const std::string zeroes(sha256_bytes, 0);
  return zeroes;
}

std::uint64_t Archive::chain_length(const std::string& sandbox) const {
  return ordinal_at(store, log_key::head(sandbox)).value_or(0);
}

std::optional<std::uint64_t> Archive::position_of(const std::string& sandbox,
                                                  std::uint64_t link) const {
  return ordinal_at(store, log_key::chain(sandbox) + encode_ordinal(link));
}

Record Archive::record(const std::string& sandbox, std::uint64_t link) const {
  if (const auto position = position_of(sandbox, link)) return record_at(store, *position);
  throw Failure(Errc::not_found, fmt::format("the log has no link {} of {}", link, sandbox));
}

void Archive::walk_chain(const std::string& sandbox, std::uint64_t link,
                         const LinkVisitor& visit) const {
  store.scan(log_key::chain(sandbox), encode_ordinal(link),
             [&](std::string_view key, std::string_view position) {
               return visit(decode_ordinal(key), record_at(store, decode_ordinal(position)));
             });
}

std::optional<std::string> Archive::sandbox_after(const std::string& sandbox) const {
  std::optional<std::string> next;
  store.scan(log_key::heads, sandbox, [&](std::string_view id, auto /*head*/) {
    next = id;
    return false;
  });
  return next;
}

std::optional<SandboxCreated> Archive::creation_of(const std::string& sandbox) const {
  const Events first = log.read_stream(sandbox, 0, 1);
  if (first.empty() || first[0].type != SandboxCreated::type) return std::nullopt;
  return first[0].data.get<SandboxCreated>();
}

Session Archive::session(const std::string& id) const {
  return fold_stream<Session>(log, id).state;
}

bool Archive::accounts_for_text(const Record& record) const {
  if (!record.typed_text.empty()) return record.has_true_text();
  if (record.typed_text_digest().empty()) return true;
  const Event event = record.event();
  if (session(event.stream).redacted) return true;
  const std::optional<Loss> loss = fold_stream<Sandbox>(log, event.sandbox).state.loss;
  return loss && Json::parse(record.bytes).at("link").get<std::uint64_t>() <= loss->after_link;
}

bool Archive::accounts_for_lack_of_output(const Session& session) const {
  return session.output_expired ||
         (session.redacted && session.end &&
          is_output_erased(data.output(session.sandbox, session.id), session.output.length));
}

std::string Archive::find_sandbox(const std::string& text) const {
  const Candidates by_id = sandboxes_with_id(*this, text);
  if (!by_id.empty() && !by_id.is_ambiguous()) return by_id.only("sandbox", text);
  const Candidates by_name = sandboxes_named(*this, text);
  return (by_name.empty() ? by_id : by_name).only("sandbox", text);
}

std::string Archive::find_session(const std::string& sandbox, const std::string& text) const {
  Candidates found;
  walk_chain(sandbox, 0, [&](std::uint64_t /*link*/, const Record& record) {
    const Event event = record.event();
    if (event.type != SessionCreated::type) return true;
    const std::string& id = event.stream;
    const std::string_view uuid = std::string_view(id).substr(id.find('_') + 1);
    if (id.starts_with(text) || uuid.starts_with(text) || hex_digits_of(id).starts_with(text) ||
        (text.size() >= short_id_digits && id.ends_with(text))) {
      found.add(id);
    }
    return id != text && !found.is_ambiguous();
  });
  return found.only("session of that sandbox", text);
}

}  // namespace airlock::replay
