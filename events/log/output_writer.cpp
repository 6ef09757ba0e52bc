#include "events/log/output_writer.hpp"

#include <cassert>

#include "base/error.hpp"
#include "events/log/output_erasure.hpp"
#include "events/log/output_segment.hpp"

namespace airlock {
namespace {

// Recovery and seeking read up to one segment.
constexpr std::uint64_t segment_bytes_usual = 4 * 1024 * 1024;

}  // namespace

OutputWriter::OutputWriter(const Path& folder, std::uint64_t limit_bytes)
    : OutputWriter(folder, limit_bytes, segment::list(folder)) {}

OutputWriter::OutputWriter(Path folder, std::uint64_t limit_bytes,
                           const std::vector<std::uint64_t>& segments)
    : folder_(std::move(folder)),
      segment_bytes_full_(std::min(segment_bytes_usual, limit_bytes / 4)),
      segments_max_((limit_bytes - 1) / segment_bytes_full_ + 2),
      segments_(segments.begin(), segments.end()) {
  if (!segments_.empty()) recover_last_segment();
}

void OutputWriter::recover_last_segment() {
  const File file(segment::path_of(folder_, segments_.back()), O_RDWR);
  const std::string bytes = file.read_at(0, file.size());
  chunk_count_ = segment::decode_header(bytes).chunks_before;
  length_ = segments_.back();
  std::string_view rest = std::string_view(bytes).substr(segment::header_bytes);
  while (const std::optional<segment::Record> chunk = segment::take_record(rest)) {
    length_ += chunk->bytes.size();
    ++chunk_count_;
  }
  segment_bytes_ = bytes.size() - rest.size();
  segment_hash_.update(std::string_view(bytes).substr(0, segment_bytes_));
  if (!rest.empty()) file.resize(segment_bytes_);
  // The last writer may have died before its syncs, and from now on all this counts as durable.
  file.sync();
  sync_path(folder_);
}

void OutputWriter::append(std::span<const Chunk> chunks, Instant at) {
  if (chunks.empty()) return;
  if (segments_.empty()) make_folder(folder_);
  const File lock = lock_output(folder_);
  if (!segments_.empty() && segments_.back() != length_ &&
      exists(segment::path_of(folder_, length_))) {
    // A redaction has put that empty segment in the place of all others.
    segments_ = {length_};
    segment_hash_ = Sha256();
    recover_last_segment();
  }
  while (!chunks.empty()) {
    const bool needs_segment = segments_.empty() || segment_bytes_ >= segment_bytes_full_;
    const std::uint64_t room = segment_bytes_full_ - (needs_segment ? 0 : segment_bytes_);
    std::string records;
    std::size_t taken = 0;
    for (; taken < chunks.size() && records.size() < room; ++taken) {
      assert(!chunks[taken].bytes.empty() && chunks[taken].bytes.size() <= chunk_bytes_max);
      segment::append_record(records, chunks[taken], at);
    }
    if (needs_segment) {
      begin_segment(records);
    } else {
      extend_segment(records);
    }
    length_ += records.size() - taken * segment::record_overhead_bytes;
    chunk_count_ += taken;
    chunks = chunks.subspan(taken);
  }
  for (; segments_.size() > segments_max_; segments_.pop_front()) {
    remove_path(segment::path_of(folder_, segments_.front()));
  }
}

void OutputWriter::begin_segment(const std::string& records) {
  const bool is_salted = segments_.empty() && !salt_.empty();
  const std::string bytes =
      segment::encode_header({chunk_count_, is_salted ? salt_ : segment_hash_.digest()}) + records;
  replace_file(segment::path_of(folder_, length_), bytes);
  segments_.push_back(length_);
  segment_bytes_ = bytes.size();
  segment_hash_ = Sha256();
  segment_hash_.update(bytes);
}

void OutputWriter::extend_segment(const std::string& records) {
  const File file(segment::path_of(folder_, segments_.back()), O_WRONLY);
  try {
    file.write_at(segment_bytes_, records);
    file.sync();
  } catch (const Failure&) {
    // After a failed sync the page cache can show bytes that the disk will never get.
    file.resize(segment_bytes_);
    throw;
  }
  segment_bytes_ += records.size();
  segment_hash_.update(records);
}

OutputSummary OutputWriter::summary() const {
  return {length_, to_hex(segment_hash_.digest()), segments_.empty() ? 0 : segments_.front()};
}

}  // namespace airlock
