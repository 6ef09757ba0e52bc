#include "events/log/record_parts.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/split.hpp>
#include <charconv>

#include "base/crypto.hpp"

namespace airlock {

std::string PartName::text() const { return fmt::format("{:010}.{}.{}", batch, source, sha256); }

std::optional<PartName> PartName::parse(std::string_view text) {
  std::vector<std::string> words;
  boost::split(words, text, [](char letter) { return letter == '.'; });
  if (words.size() != 3 || text.find('/') != std::string_view::npos) return std::nullopt;
  PartName name{0, words[1], words[2]};
  std::from_chars(text.data(), text.data() + text.size(), name.batch);
  return name.text() == text ? std::optional(name) : std::nullopt;
}

std::vector<PartName> list_parts(const Path& folder) {
  std::vector<std::string> files = list_folder(folder);
  std::ranges::sort(files);
  std::vector<PartName> names;
  for (const std::string& file : files) {
    if (std::optional<PartName> name = PartName::parse(file)) names.push_back(std::move(*name));
  }
  return names;
}

std::vector<Json> read_part(const Path& folder, const PartName& name) {
  const std::optional<std::string> text = read_file(folder / name.text());
  if (!text || to_hex(sha256(*text)) != name.sha256) {
    throw Failure(Errc::internal, fmt::format("the part {} of the record {}", name.text(),
                                              text ? "was changed" : "is missing"));
  }
  std::vector<Json> entries;
  for (std::size_t start = text->find('\n') + 1; start < text->size();) {
    const std::size_t end = text->find('\n', start);
    entries.push_back(Json::parse(std::string_view(*text).substr(start, end - start)));
    start = end + 1;
  }
  return entries;
}

void remove_erased_parts(const Path& folder, const GuestRecord& record) {
  bool has_removed = false;
  for (const std::string& file : list_folder(folder)) {
    // Also the draft of a part, which a crash has left. It has a further suffix.
    std::optional<PartName> name = PartName::parse(file);
    if (!name) name = PartName::parse(Path(file).stem().string());
    if (!name || !record.is_erased(name->batch, name->source)) continue;
    std::filesystem::remove(folder / file);
    has_removed = true;
  }
  if (has_removed) sync_path(folder);
}

}  // namespace airlock
