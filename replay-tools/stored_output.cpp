#include "replay-tools/stored_output.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "base/error.hpp"
#include "events/log/output_segment.hpp"

namespace airlock::replay {
namespace {

/// The length of the output in a segment, as far as its chunks are whole.
std::uint64_t length_in(std::string_view bytes) {
  std::ignore = segment::decode_header(bytes);
  bytes.remove_prefix(segment::header_bytes);
  std::uint64_t length = 0;
  while (const auto chunk = segment::take_record(bytes)) length += chunk->bytes.size();
  return length;
}

OutputCheck check_segments(const Path& folder, const OutputSummary& recorded) {
  const std::vector<std::uint64_t> offsets = segment::list(folder);
  if (offsets.empty() && recorded.length > 0) return {"is missing from " + folder.string()};
  const std::uint64_t first = offsets.empty() ? 0 : offsets.front();
  if (first > recorded.kept_from.value_or(first)) {
    return {fmt::format("has lost all before offset {}, in {}", first, folder.string())};
  }
  std::uint64_t length = first;
  std::string digest = sha256("");
  for (const std::uint64_t offset : offsets) {
    const std::string bytes = read_file(segment::path_of(folder, offset)).value_or("");
    if (offset != length ||
        (offset != first && segment::decode_header(bytes).previous_digest != digest)) {
      return {fmt::format("was changed before offset {}, in {}", offset, folder.string())};
    }
    length += length_in(bytes);
    digest = sha256(bytes);
  }
  if (length != recorded.length || to_hex(digest) != recorded.sha256) {
    return {"does not have the length and digest that its exit recorded, in " + folder.string()};
  }
  return {.first_offset = first};
}

}  // namespace

OutputCheck check_output(const Path& folder, const OutputSummary& recorded) {
  try {
    return check_segments(folder, recorded);
  } catch (const std::exception& exception) {
    return {fmt::format("cannot be read from {}: {}", folder.string(), exception.what())};
  }
}

std::uint64_t stored_length(const Path& folder) {
  const std::vector<std::uint64_t> offsets = segment::list(folder);
  if (offsets.empty()) return 0;
  const std::optional<std::string> last = read_file(segment::path_of(folder, offsets.back()));
  return offsets.back() + (last ? length_in(*last) : 0);
}

}  // namespace airlock::replay
