#include "tests/support/catch.hpp"

#include "events/log/output_reader.hpp"
#include "events/log/output_segment.hpp"
#include "events/log/output_writer.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

constexpr std::uint64_t mebibyte = 1024 * 1024;

/// Output with the channel of each byte beside it, so that chunk boundaries do not matter.
struct Transcript {
  std::string bytes;
  std::string channels;

  void add(const Chunk& chunk) {
    bytes += chunk.bytes;
    channels.append(chunk.bytes.size(), static_cast<char>(chunk.channel));
  }
  [[nodiscard]] std::string digest_from(std::size_t offset) const {
    return to_hex(sha256(bytes.substr(offset) + channels.substr(offset)));
  }
};

Transcript read_from(OutputReader reader, std::uint64_t length) {
  Transcript read;
  while (reader.offset() < length) {
    for (const StoredChunk& stored : reader.read(length).chunks) read.add(stored.chunk);
  }
  return read;
}

std::vector<Chunk> random_chunks(Dice& dice, Transcript& transcript) {
  std::vector<Chunk> chunks(1 + dice.below(8));
  for (Chunk& chunk : chunks) {
    chunk = {dice.one_in(2) ? Channel::out : Channel::err,
             dice.bytes(1 + dice.below(dice.one_in(2) ? 10 : chunk_bytes_max))};
    transcript.add(chunk);
  }
  return chunks;
}

Path last_segment(const Path& folder) {
  return segment::path_of(folder, segment::list(folder).back());
}

TEST_CASE("output reads back exactly from any offset, whatever crashes tore") {
  const std::uint64_t seed = GENERATE(range(1, 7));
  CAPTURE(seed);
  Dice dice(seed);
  const TemporaryFolder folder;
  std::optional<OutputWriter> writer(std::in_place, folder.path, 2 * mebibyte);
  Transcript written;
  while (written.bytes.size() < mebibyte + mebibyte / 2) {
    writer->append(random_chunks(dice, written), some_time);
    if (!dice.one_in(3)) continue;
    std::string torn;
    segment::append_record(torn, {Channel::out, dice.bytes(100)}, some_time);
    torn = dice.one_in(2) ? torn.substr(0, dice.below(torn.size())) : std::string(torn.size(), 0);
    const File file(last_segment(folder.path), O_WRONLY);
    file.write_at(file.size(), torn);
    writer.emplace(folder.path, 2 * mebibyte);
  }
  REQUIRE(segment::list(folder.path).size() > 1);
  CHECK(writer->summary() ==
        OutputSummary{written.bytes.size(), to_hex(sha256_of_file(last_segment(folder.path))), 0});
  for (const std::uint64_t offset : {std::uint64_t{0}, dice.below(written.bytes.size()),
                                     segment::list(folder.path).back(), written.bytes.size() - 1}) {
    CAPTURE(offset);
    CHECK(read_from({folder.path, offset}, writer->length()).digest_from(0) ==
          written.digest_from(offset));
  }
}

TEST_CASE("a reader sees nothing past the durable length, and goes on when that grows") {
  const TemporaryFolder folder;
  OutputWriter writer(folder.path, mebibyte);
  writer.append({{{Channel::out, "one"}, {Channel::err, "two"}}}, some_time);
  OutputReader reader(folder.path, 1);
  const OutputPage first = reader.read(3);
  REQUIRE(first.chunks.size() == 1);
  CHECK(first.chunks[0].chunk == Chunk{Channel::out, "ne"});
  const OutputPage second = reader.read(6);
  REQUIRE(second.chunks.size() == 1);
  CHECK(second.chunks[0].number == 2);
  CHECK(second.chunks[0].end_offset == 6);
}

TEST_CASE("past the limit the oldest output goes, and a reader is told") {
  Dice dice(1);
  const TemporaryFolder folder;
  OutputWriter writer(folder.path, mebibyte);
  Transcript written;
  writer.append(random_chunks(dice, written), some_time);
  OutputReader overtaken(folder.path, 0);
  std::ignore = overtaken.read(1);
  while (written.bytes.size() < 5 * mebibyte)
    writer.append(random_chunks(dice, written), some_time);

  const std::uint64_t oldest = overtaken.read(writer.length()).skipped_to.value();
  CHECK(writer.length() - oldest >= mebibyte - 1024);
  CHECK(writer.length() - oldest < 2 * mebibyte);
  CHECK(read_from({folder.path, 0}, writer.length()).digest_from(0) == written.digest_from(oldest));

  const std::vector<std::uint64_t> kept = segment::list(folder.path);
  CHECK(
      segment::decode_header(*read_file(segment::path_of(folder.path, kept[1]))).previous_digest ==
      sha256_of_file(segment::path_of(folder.path, kept[0])));
}

TEST_CASE("damaged output is an error, never wrong bytes") {
  const TemporaryFolder folder;
  OutputWriter(folder.path, mebibyte).append({{{Channel::out, "precious"}}}, some_time);
  const File file(last_segment(folder.path), O_WRONLY);
  const char* complaint = "damaged";
  SECTION("a changed byte") { file.write_at(segment::header_bytes + 6, "X"); }
  SECTION("a missing record") { file.resize(segment::header_bytes); }
  SECTION("a missing file") { remove_path(last_segment(folder.path)); }
  SECTION("a newer format") {
    file.write_at(11, "\x02");
    complaint = "use a newer Airlock";
  }
  CHECK_THROWS_WITH(read_from({folder.path, 0}, 8), ContainsSubstring(complaint));
}

}  // namespace
}  // namespace airlock::testing
