#include "replay-tools/stored_record.hpp"

#include "events/log/folding.hpp"
#include "events/log/record_parts.hpp"

namespace airlock::replay {

PartContent RecordReader::read(const Archive& archive, const Record& record,
                               const RecordExtended& extended, const RecordPart& part) {
  const Json stored = Json::parse(record.bytes);
  const std::string sandbox = stored.at("sandbox");
  Result<std::vector<Json>> entries = attempt([&] {
    return read_part(archive.data.record(sandbox), {extended.batch, part.source, part.sha256});
  });
  if (entries.error() == nullptr) return {std::move(entries).value()};

  const auto excuse = [&](const Erasures& erasures) -> const char* {
    if (erasures.record.is_redacted(extended.batch, part.source)) return "redacted";
    if (erasures.record.is_erased(extended.batch, part.source)) return "expired";
    if (part.sha256.empty() && extended.batch < erasures.record.batches) return "dropped";
    return stored.at("link") <= erasures.lost_links ? "lost" : nullptr;
  };
  Erasures& known = known_[sandbox];
  if (excuse(known) == nullptr) {
    const Sandbox state = fold_stream<Sandbox>(archive.log, sandbox).state;
    known = {state.record, state.loss ? state.loss->after_link : 0};
  }
  if (excuse(known) == nullptr) throw Failure(*entries.error());
  return {.gap = excuse(known)};
}

}  // namespace airlock::replay
