#include "cluster/migration/history_upload.hpp"

#include <spdlog/spdlog.h>

#include "base/concurrency.hpp"
#include "events/log/output_segment.hpp"
#include "events/log/record_parts.hpp"

namespace airlock::cluster {
namespace {

constexpr std::size_t links_per_part = 256;
constexpr int parts_per_pass_max = 8;
constexpr std::size_t output_upload_lanes = 8;

/// Output and typed text that new events refer to, which must be uploaded before the events.
struct Attachments {
  std::vector<std::pair<std::string, std::string>> outputs;  ///< Sessions, with their digests.
  std::vector<std::pair<std::string, std::string>> texts;    ///< Objects, with their content.
  std::vector<std::string> parts;                            ///< Of the record.
};

void note_new_event(const Views& views, const Record& record, Manifest& manifest,
                    Attachments& due) {
  const Event event = record.event();
  if (!record.typed_text.empty()) {
    due.texts.emplace_back(object::typed_text_of(event.stream) + record.typed_text_digest(),
                           record.typed_text);
  }
  if (event.type == RecordErased::type) manifest.erased_record.push_back(to_hex(record.hash));
  if (event.type == RecordExtended::type) {
    const auto extended = event.data.get<RecordExtended>();
    for (const RecordPart& part : extended.parts)
      due.parts.push_back(PartName{extended.batch, part.source, part.sha256}.text());
  }
  const bool redacts = event.type == SessionRedacted::type;
  if (redacts) manifest.redacted.push_back(event.stream);
  // What a running command prints after a redaction is kept.
  if (redacts ? views.find<Session>(event.stream).output_expired
              : event.type == SessionOutputExpired::type) {
    manifest.expired_output.push_back(event.stream);
  }
  if (event.type != SessionExited::type) return;
  const OutputSummary output = event.data.get<SessionExited>().output;
  if (output.length > 0) due.outputs.emplace_back(event.stream, output.sha256);
}

std::vector<std::string> names_of_secrets(const Manifest& manifest) {
  std::vector<std::string> names;
  names.reserve(manifest.secrets.size());
  for (const auto& [name, text] : manifest.secrets) names.push_back(name);
  return names;
}

std::uint64_t end_of(const std::vector<OpenSegment>& pieces) {
  return pieces.empty() ? 0 : pieces.back().place + pieces.back().bytes;
}

/// Leaves the pieces that need not be sent again, of a file that now has `size`. Each is over twice
/// as large as the next, so there are few, and no byte is sent often.
void drop_pieces_to_merge(std::vector<OpenSegment>& pieces, std::uint64_t size, bool appends) {
  if (size == end_of(pieces)) return;
  if (!appends || size < end_of(pieces)) pieces.clear();
  while (!pieces.empty() && pieces.back().bytes <= 2 * (size - end_of(pieces))) pieces.pop_back();
}

bool has_unmasked_arguments(const std::string& secrets) {
  return secrets.find(fmt::format(R"("{}":)", unmasked_argv_name)) != std::string::npos;
}

}  // namespace

// Output is read before history, so that a manifest never has output from after its last event
// of a suspend. Secrets come before their events and may go soon after, so they are read twice.
Task<bool> HistoryUpload::run(LedgerEntry& entry, UploadReason reason) {
  prefix_ = object::serial_prefix(co_await context_.epoch_of(sandbox_), context_.generation);
  Manifest next = entry.manifest;
  next.secrets.clear();
  co_await add_secrets(next, reason);
  const OpenOutput open = co_await upload_open_output(next.open_output);
  const bool has_news = reason != UploadReason::news || open != next.open_output ||
                        entry.name.empty() || names_of_secrets(next) != entry.secrets ||
                        co_await context_.chain_transfer.links_of(sandbox_) != next.links;
  if (!has_news) co_return true;

  const bool is_whole = co_await upload_events(next);
  if (is_whole) next.open_output = open;
  co_await add_secrets(next, reason);
  const std::string name = new_name(object::manifest_suffix);
  co_await put(name, to_text(next));
  entry.name = name;
  entry.written_at = context_.clock.now();
  entry.secrets = names_of_secrets(next);
  entry.manifest = std::move(next);
  entry.is_confirmed = false;
  co_return is_whole;
}

Task<OpenOutput> HistoryUpload::upload_open_output(OpenOutput before) {
  const NodeServices& services = context_.services;
  const std::vector<std::string> sessions =
      co_await services.on_pool([&] { return services.views.live_session_ids(sandbox_); });
  OpenOutput open;
  co_await for_each_concurrently(
      sessions.size(), output_upload_lanes, [&](std::size_t index) -> Task<void> {
        const std::string& session = sessions[index];
        std::vector<OpenSegment> segments = co_await upload_segments(session, before[session]);
        if (!segments.empty()) open[session] = std::move(segments);
      });
  co_return open;
}

Task<std::vector<OpenSegment>> HistoryUpload::upload_segments(std::string session,
                                                              std::vector<OpenSegment> before) {
  const NodeServices& services = context_.services;
  const Path folder = services.data.output(sandbox_, session);
  std::vector<OpenSegment> segments;
  for (const std::uint64_t offset :
       co_await services.on_pool([&] { return segment::list(folder); })) {
    // After a crash or a move, a file may have been cut and have grown to the same size again.
    std::vector<OpenSegment> pieces;
    std::ranges::copy_if(before, std::back_inserter(pieces), [&](const OpenSegment& known) {
      return known.offset == offset && known.object.starts_with(prefix_);
    });
    const bool appends = context_.format >= cluster_format::recovery_points;
    std::string bytes;
    const bool is_there = co_await services.on_pool([&] {
      const auto file = File::open_if_present(segment::path_of(folder, offset), O_RDONLY);
      if (!file) return false;
      const std::uint64_t size = file->size();
      drop_pieces_to_merge(pieces, size, appends);
      bytes = file->read_at(end_of(pieces), size - end_of(pieces));
      return true;
    });
    if (!is_there) {
      segments.clear();  // The output cap has removed this segment, and so all older ones.
      continue;
    }
    if (!bytes.empty()) {
      pieces.push_back({offset, bytes.size(), new_name(".out"), end_of(pieces)});
      co_await put(pieces.back().object, std::move(bytes));
    }
    segments.insert(segments.end(), pieces.begin(), pieces.end());
  }
  co_return segments;
}

Task<bool> HistoryUpload::upload_events(Manifest& manifest) {
  const NodeServices& services = context_.services;
  for (int parts = 0; parts < parts_per_pass_max; ++parts) {
    Attachments due;
    manifest.tail.clear();
    co_await services.on_pool([&] {
      std::uint64_t link = manifest.links_in_parts;
      for (const Record& record : services.log.read_chain(sandbox_, link, links_per_part)) {
        manifest.tail.push_back(link_of(++link, record));
        if (link > manifest.links) note_new_event(services.views, record, manifest, due);
      }
    });
    if (manifest.links_in_parts + manifest.tail.size() <
        std::max<std::uint64_t>(manifest.links, 1)) {
      throw Failure(Errc::conflict, "the history of " + sandbox_ + " is being removed");
    }
    co_await for_each_concurrently(due.outputs.size(), output_upload_lanes, [&](std::size_t index) {
      return upload_finished_output(due.outputs[index].first, due.outputs[index].second);
    });
    co_await for_each_concurrently(due.texts.size(), output_upload_lanes, [&](std::size_t index) {
      return put(due.texts[index].first, due.texts[index].second);
    });
    co_await for_each_concurrently(due.parts.size(), output_upload_lanes, [&](std::size_t index) {
      return upload_part(due.parts[index]);
    });
    manifest.links = manifest.links_in_parts + manifest.tail.size();
    if (manifest.tail.size() < links_per_part) co_return true;

    const HistoryPart part{.previous = manifest.last_part,
                           .events = std::exchange(manifest.tail, {})};
    manifest.last_part = fmt::format("history/{:012}-{}", manifest.links, part.events.back().hash);
    manifest.links_in_parts = manifest.links;
    co_await put(manifest.last_part, to_text(part));
  }
  co_return false;
}

Task<void> HistoryUpload::upload_finished_output(std::string session, std::string digest) {
  const NodeServices& services = context_.services;
  const Path folder = services.data.output(sandbox_, session);
  for (const std::uint64_t offset :
       co_await services.on_pool([&] { return segment::list(folder); })) {
    const Path file = segment::path_of(folder, offset);
    std::optional<std::string> bytes = co_await services.on_pool([&] { return read_file(file); });
    if (!bytes) co_return;  // It has expired, and the chain says so.
    co_await put(object::finished_output(session, digest) + std::to_string(offset),
                 std::move(*bytes));
  }
}

Task<void> HistoryUpload::upload_part(std::string name) {
  const NodeServices& services = context_.services;
  std::optional<std::string> bytes =
      co_await services.on_pool([&] { return read_file(services.data.record(sandbox_) / name); });
  // Otherwise it was never stored or has been erased, and the chain says so.
  if (bytes) co_await put(object::record + name, std::move(*bytes));
}

Task<void> HistoryUpload::add_secrets(Manifest& manifest, UploadReason reason) const {
  const NodeServices& services = context_.services;
  co_await services.on_pool([&] {
    std::vector<std::string> holders{sandbox_};
    std::ranges::transform(services.views.find<Sandbox>(sandbox_).snapshots,
                           std::back_inserter(holders), &Snapshot::id);
    for (const std::string& holder : holders) {
      for (const std::string& owner : list_folder(services.data.secrets() / holder)) {
        const Path name = Path(holder) / owner;
        if (name.has_extension()) continue;  // A temporary file.
        const std::optional<std::string> text = read_file(services.data.secrets() / name);
        if (text && (reason == UploadReason::move || !has_unmasked_arguments(*text))) {
          manifest.secrets[name] = *text;
        }
      }
    }
  });
}

Task<void> HistoryUpload::put(std::string name, std::string bytes) const {
  return context_.objects.put(context_.objects_of(sandbox_) + name, std::move(bytes));
}

std::string HistoryUpload::new_name(std::string_view suffix) {
  return fmt::format("{}{:012}{}", prefix_, ++serials_, suffix);
}

}  // namespace airlock::cluster
