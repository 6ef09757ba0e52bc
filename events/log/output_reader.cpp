#include "events/log/output_reader.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "events/log/output_segment.hpp"

namespace airlock {
namespace {

constexpr std::uint64_t read_block_bytes = 4 * (chunk_bytes_max + segment::record_overhead_bytes);

// Bounds a page of tiny chunks, which grow many times over as events.
constexpr std::size_t page_chunks_max = 1024;

}  // namespace

OutputPage OutputReader::read(std::uint64_t durable_length) {
  OutputPage page;
  while (page.chunks.empty() && offset_ < durable_length) {
    if (!place_) {
      seek(page);
      continue;
    }
    const auto file = File::open_if_present(segment::path_of(folder_, place_->segment), O_RDONLY);
    if (file && place_->file_position < file->size()) {
      read_block(*file, durable_length, page);
      continue;
    }
    const std::uint64_t finished = place_->segment;
    seek(page);
    if (place_ && place_->segment == finished) throw_damaged();
  }
  return page;
}

void OutputReader::seek(OutputPage& page) {
  const std::vector<std::uint64_t> segments = segment::list(folder_);
  if (segments.empty()) throw_damaged();
  if (offset_ < segments.front()) page.skipped_to = offset_ = segments.front();
  const std::uint64_t first =
      *std::prev(std::upper_bound(segments.begin(), segments.end(), offset_));

  // The writer may drop the segment at any moment; the caller then seeks again.
  place_.reset();
  if (const auto file = File::open_if_present(segment::path_of(folder_, first), O_RDONLY)) {
    const segment::Header header = segment::decode_header(file->read_at(0, segment::header_bytes));
    place_ = Place{first, segment::header_bytes, first, header.chunks_before};
  }
}

void OutputReader::read_block(const File& file, std::uint64_t durable_length, OutputPage& page) {
  const std::string block = file.read_at(
      place_->file_position, std::min(read_block_bytes, file.size() - place_->file_position));
  std::string_view rest = block;
  while (place_->offset < durable_length && page.chunks.size() < page_chunks_max) {
    std::optional<segment::Record> chunk = segment::take_record(rest);
    if (!chunk) break;
    const std::uint64_t start = place_->offset;
    place_->offset += chunk->bytes.size();
    ++place_->chunks_before;
    if (place_->offset <= offset_) continue;
    chunk->bytes.erase(0, offset_ - start);
    offset_ = place_->offset;
    page.chunks.push_back(
        {{chunk->channel, std::move(chunk->bytes)}, place_->chunks_before, offset_, chunk->at});
  }
  if (rest.size() == block.size()) throw_damaged();
  place_->file_position += block.size() - rest.size();
}

void OutputReader::throw_damaged() const {
  throw Failure(Errc::internal, "the stored output of " + folder_.filename().string() +
                                    " is damaged at offset " + std::to_string(offset_));
}

}  // namespace airlock
