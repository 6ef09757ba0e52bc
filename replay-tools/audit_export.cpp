#include "replay-tools/audit_export.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/join.hpp>
#include "base/crypto.hpp"
#include "events/access.hpp"
#include "replay-tools/stored_output.hpp"
#include "replay-tools/text.hpp"

namespace airlock::replay {
namespace {

constexpr std::size_t piece_bytes_usual = 256 * 1024;
constexpr int steps_per_piece_max = 1024;

[[noreturn]] void refuse_to_export(const std::string& damage) {
  throw Failure(Errc::internal, "the export stops, since " + damage + "; run `airlock log verify`");
}

}  // namespace

std::unique_ptr<AuditEncoder> AuditRequest::encoder(std::string private_key) const {
  return as_csv ? make_csv_encoder() : make_signing_encoder(std::move(private_key));
}

Json AuditRequest::header(Instant now) const {
  period.require_order();
  Json scope{{"sandbox", sandbox},
             {"tenant", tenant},
             {"since", period.since},
             {"until", period.until},
             {"output", with_output}};
  if (node) scope["node"] = *node;
  if (!missing_nodes.empty()) scope["missing_nodes"] = boost::join(missing_nodes, ",");
  return {{"format", audit_format_name},
          {"version", audit_format_version},
          {"exported_at", now},
          {"scope", scope}};
}

AuditExport::AuditExport(Archive archive, const AuditRequest& request, std::string private_key,
                         Instant now)
    : AuditExport(std::move(archive), request, request.encoder(std::move(private_key)), now) {}

AuditExport::AuditExport(Archive archive, AuditRequest request,
                         std::unique_ptr<AuditEncoder> encoder, Instant now)
    : archive_(std::move(archive)),
      request_(std::move(request)),
      encoder_(std::move(encoder)),
      piece_(encoder_->line("header", request_.header(now))) {}

std::string AuditExport::next() {
  for (int steps = 0; steps < steps_per_piece_max; ++steps) {
    if (finished_ || piece_.size() >= piece_bytes_usual) break;
    step();
  }
  return std::exchange(piece_, {});
}

void AuditExport::step() {
  if (recording_ && recording_->has_more()) return write_output();
  if (!run_) return take_next_chain();
  if (run_->surveyed < run_->length) return survey();
  if (run_->first == 0 || run_->next > run_->last) return run_.reset();
  if (run_->next == 0) return write_chain();
  write_event();
}

void AuditExport::take_next_chain() {
  std::optional<std::string> next = request_.sandbox;
  if (!request_.sandbox) next = archive_.sandbox_after(sandbox_);
  if (!next || *next == sandbox_) {
    piece_ += encoder_->manifest({{"chains", chains_}, {"events", events_}});
    finished_ = true;
    return;
  }
  sandbox_ = *next;
  const std::uint64_t length = archive_.chain_length(sandbox_);
  const bool is_tenants = sandbox_.starts_with(tenant_stream_prefix);
  // Retention has just removed it, or the tenant has no events.
  if (length == 0 && (!request_.sandbox || is_tenants)) return;
  const std::optional<SandboxCreated> created =
      is_tenants ? SandboxCreated{.tenant = sandbox_.substr(tenant_stream_prefix.size())}
                 : archive_.creation_of(sandbox_);
  if (!created && archive_.chain_length(sandbox_) == 0 && !request_.sandbox) return;
  if (!created || length == 0) refuse_to_export("the log lacks the start of " + sandbox_);
  if (request_.tenant && created->tenant != *request_.tenant) return;

  run_ = Run{{{"sandbox", sandbox_}, {"tenant", created->tenant}, {"name", created->spec.name}},
             length};
  if (request_.period.is_bounded()) return;
  run_->first = 1;
  run_->surveyed = run_->last = length;
}

// Times can step back within a chain, so only all of it tells where the period's events lie.
void AuditExport::survey() {
  const std::uint64_t link = ++run_->surveyed;
  if (!request_.period.contains(archive_.record(sandbox_, link).event().time)) return;
  if (run_->first == 0) run_->first = link;
  run_->last = link;
}

void AuditExport::write_chain() {
  Run& run = *run_;
  run.next = run.first;
  run.hash = run.first == 1 ? hash_before_chain() : archive_.record(sandbox_, run.first - 1).hash;
  run.description.update({{"first_link", run.first},
                          {"last_link", run.last},
                          {"links", run.length},
                          {"previous_hash", to_hex(run.hash)}});
  piece_ += encoder_->line("chain", run.description);
  ++chains_;
}

void AuditExport::write_event() {
  const std::uint64_t link = run_->next++;
  const Record record = archive_.record(sandbox_, link);
  if (sha256(run_->hash + record.bytes) != record.hash) {
    refuse_to_export(fmt::format("link {} of {} has the wrong hash", link, sandbox_));
  }
  if (!archive_.accounts_for_text(record)) {
    refuse_to_export(fmt::format("link {} of {} has the wrong text", link, sandbox_));
  }
  run_->hash = record.hash;
  const Event event = record.event();
  piece_ += encoder_->event(record, event, link);
  ++events_;
  write_record(record, event);
  if (request_.with_output) begin_output(event);
}

void AuditExport::write_record(const Record& record, const Event& event) {
  const auto write_lack = [&](const char* reason, Json fields) {
    fields.update({{"reason", reason}, {"time", event.time}});
    piece_ += encoder_->line("record_gap", fields);
  };
  if (event.type == RecordInterrupted::type) write_lack("interrupted", Json::object());
  if (event.type == SessionStarted::type && !event.data.get<SessionStarted>().is_recorded &&
      !archive_.session(event.stream).inheritance) {
    write_lack("not_recorded", {{"source", event.stream}});
  }
  if (event.type != RecordExtended::type) return;
  const auto extended = event.data.get<RecordExtended>();
  if (extended.missing > 0) write_lack("overflow", {{"entries", extended.missing}});
  for (const RecordPart& part : extended.parts) {
    Result<PartContent> content =
        attempt([&] { return record_reader_.read(archive_, record, extended, part); });
    if (content.error() != nullptr) refuse_to_export(content.error()->message);
    if (const char* gap = content.value().gap)
      write_lack(gap, {{"source", part.source}, {"entries", part.entries}});
    for (const Json& entry : content.value().entries) {
      piece_ += encoder_->line(
          "record",
          {{"reported", true}, {"source", part.source}, {"time", event.time}, {"entry", entry}});
    }
  }
}

void AuditExport::begin_output(const Event& event) {
  const bool exits = event.type == SessionExited::type;
  if (!exits && event.type != SessionStarted::type) return;
  const Session session = archive_.session(event.stream);
  if (session.end && !exits) return;  // Its output follows its exit.
  session_ = session.id;
  if (archive_.accounts_for_lack_of_output(session)) {
    return write_gap(session.redacted ? "redacted" : "expired", 0, session.output.length);
  }
  if (exits) {
    const OutputCheck check =
        check_output(archive_.data.output(sandbox_, session_), session.output);
    if (check.fault) refuse_to_export("the output of " + session_ + " is damaged");
  }
  recording_.emplace(archive_, session);
}

void AuditExport::write_output() {
  const std::uint64_t start = recording_->offset();
  const OutputPage page = recording_->next();
  if (page.skipped_to) {
    write_gap(archive_.session(session_).redacted ? "redacted" : "dropped", start,
              *page.skipped_to);
  }
  for (const StoredChunk& stored : page.chunks) {
    const std::string& bytes = stored.chunk.bytes;
    Json fields{{"session", session_},
                {"channel", stored.chunk.channel == Channel::out ? "stdout" : "stderr"},
                {"offset", stored.end_offset - bytes.size()},
                {"time", stored.at}};
    if (is_utf8(bytes)) {
      fields["text"] = bytes;
    } else {
      fields["base64"] = to_base64(bytes);
    }
    piece_ += encoder_->line("output", fields);
  }
}

void AuditExport::write_gap(const char* reason, std::uint64_t from, std::uint64_t to) {
  piece_ += encoder_->line(
      "output_gap",
      {{"session", session_}, {"reason", reason}, {"offset", from}, {"length", to - from}});
}

}  // namespace airlock::replay
