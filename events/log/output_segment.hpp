#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/time.hpp"
#include "events/output.hpp"

/// The format of a command's output: a folder of append-only segments, each named after the offset
/// of its first byte. docs/internals/storage.md gives the layout.
namespace airlock::segment {

inline constexpr std::size_t header_bytes = 52;
inline constexpr std::size_t record_overhead_bytes = 17;

struct Record : Chunk {
  Instant at;
};

struct Header {
  std::uint64_t chunks_before = 0;
  std::string previous_digest;  ///< Of the whole segment before this one. The first has a salt.
};

std::string encode_header(const Header& header);
/// Throws unless `bytes` start with a header of a known version.
Header decode_header(std::string_view bytes);

void append_record(std::string& bytes, const Chunk& chunk, Instant at);
/// Takes one record off the front of `bytes`, unless it is incomplete or damaged.
std::optional<Record> take_record(std::string_view& bytes);

Path path_of(const Path& folder, std::uint64_t first_offset);
/// The first offset of each segment in `folder`, in order.
std::vector<std::uint64_t> list(const Path& folder);

}  // namespace airlock::segment
