#include "events/log/output_segment.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <boost/endian/conversion.hpp>

#include "base/crypto.hpp"
#include "base/error.hpp"
#include "events/log/key_value.hpp"

namespace airlock::segment {
namespace {

constexpr std::string_view magic = "AIRLOCKO";
constexpr int format_version = 1;
constexpr std::string_view extension = ".out";

std::string encode_word(std::size_t number) { return encode_ordinal(number).substr(4); }

std::uint32_t decode_word(std::string_view bytes) {
  return boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(bytes.data()));
}

std::uint32_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

}  // namespace

std::string encode_header(const Header& header) {
  return std::string(magic) + encode_word(format_version) + encode_ordinal(header.chunks_before) +
         header.previous_digest;
}

Header decode_header(std::string_view bytes) {
  if (bytes.size() < header_bytes || !bytes.starts_with(magic)) {
    throw Failure(Errc::internal, "a file of stored output has a damaged header");
  }
  require_known_version("stored output", static_cast<int>(decode_word(bytes.substr(8))),
                        format_version);
  return {decode_ordinal(bytes.substr(12)), std::string(bytes.substr(20, sha256_bytes))};
}

void append_record(std::string& bytes, const Chunk& chunk, Instant at) {
  const std::size_t start = bytes.size();
  bytes += encode_word(chunk.bytes.size());
  bytes += static_cast<char>(chunk.channel);
  bytes += encode_ordinal(at.time_since_epoch().count());
  bytes += chunk.bytes;
  bytes += encode_word(checksum(std::string_view(bytes).substr(start)));
}

std::optional<Record> take_record(std::string_view& bytes) {
  if (bytes.size() < record_overhead_bytes) return std::nullopt;
  const std::size_t length = decode_word(bytes);
  if (length > bytes.size() - record_overhead_bytes) return std::nullopt;
  const std::string_view covered = bytes.substr(0, 13 + length);
  if (checksum(covered) != decode_word(bytes.substr(covered.size()))) return std::nullopt;
  bytes.remove_prefix(record_overhead_bytes + length);
  return Record{{static_cast<Channel>(covered[4]), std::string(covered.substr(13))},
                Instant(Duration(decode_ordinal(covered.substr(5))))};
}

Path path_of(const Path& folder, std::uint64_t first_offset) {
  return folder / fmt::format("{:020}{}", first_offset, extension);
}

std::vector<std::uint64_t> list(const Path& folder) {
  std::vector<std::uint64_t> offsets;
  for (const std::string& name : list_folder(folder)) {
    if (name.ends_with(extension)) offsets.push_back(std::stoull(name));
  }
  return offsets;
}

}  // namespace airlock::segment
