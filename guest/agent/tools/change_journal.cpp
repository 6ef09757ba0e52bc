#include "guest/agent/tools/change_journal.hpp"

#include "guest/agent/tools/file_access.hpp"
#include "guest/protocol/file_names.hpp"

namespace airlock::guest {
namespace {

constexpr std::size_t journal_paths_max = 10'000;
constexpr std::size_t journal_path_bytes_max = 2 * 1024 * 1024;

}  // namespace

ChangeJournal::ChangeJournal()
    : began_ms_(now_unix_ms()), cursor_prefix_(std::to_string(began_ms_) + '-') {}

ChangeJournal::Moment ChangeJournal::next_moment() { return {++serial_, now_unix_ms()}; }

void ChangeJournal::record(const std::string& root, const std::string& path,
                           const std::string& kind) {
  const auto [entry, added] = records_.try_emplace({root, path});
  Record& record = entry->second;
  if (added) path_bytes_ += root.size() + path.size();
  by_age_.erase(record.last.serial);
  record.last = record.kinds[kind] = next_moment();
  by_age_.emplace(record.last.serial, entry);

  while (records_.size() > journal_paths_max || path_bytes_ > journal_path_bytes_max) {
    const auto oldest = by_age_.extract(by_age_.begin()).mapped();
    dropped_ = oldest->second.last;
    path_bytes_ -= oldest->first.first.size() + oldest->first.second.size();
    records_.erase(oldest);
  }
}

std::string ChangeJournal::report(const nlohmann::json& query) const {
  const std::string cursor = query.value("cursor", cursor_prefix_);
  const bool cursor_is_ours = cursor.starts_with(cursor_prefix_);
  const std::uint64_t seen =
      cursor_is_ours ? std::strtoull(cursor.c_str() + cursor_prefix_.size(), nullptr, 10) : 0;
  const std::int64_t since_ms =
      query.contains("window_ms")
          ? now_unix_ms() - std::max<std::int64_t>(query["window_ms"].get<std::int64_t>(), 0)
          : query.value("since_ms", std::int64_t{0});
  const auto counts = [&](Moment moment) {
    return moment.serial > seen && moment.unix_ms >= since_ms;
  };

  const nlohmann::json summary{
      {"enabled", true},
      {"observed_since_ms", began_ms_},
      {"retained_since_ms", std::max(began_ms_, dropped_.unix_ms)},
      {"cursor", cursor_prefix_ + std::to_string(serial_)},
      {"overflowed", !cursor_is_ours || seen > serial_ || counts(lost_) || counts(dropped_)}};
  std::string lines = summary.dump() + '\n';
  for (const auto& [serial, entry] : by_age_) {
    const auto& [place, record] = *entry;
    if (!counts(record.last)) continue;
    nlohmann::json line{{"root", protocol::name_to_text(place.first)},
                        {"path", protocol::name_to_text(place.second)},
                        {"modified_ms", record.last.unix_ms}};
    for (const auto& [kind, moment] : record.kinds) {
      if (counts(moment)) line["kinds"].push_back(kind);
    }
    lines += line.dump() + '\n';
  }
  return lines;
}

}  // namespace airlock::guest
