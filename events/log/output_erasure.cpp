#include "events/log/output_erasure.hpp"

#include <sys/file.h>
#include <unistd.h>

#include "events/log/output_segment.hpp"

namespace airlock {

File lock_output(const Path& folder) {
  File lock(folder, O_RDONLY | O_DIRECTORY);
  if (TEMP_FAILURE_RETRY(flock(lock.descriptor(), LOCK_EX)) != 0) {
    throw_system_failure("lock " + folder.string());
  }
  return lock;
}

void erase_output_so_far(const Path& folder, const std::string& salt) {
  if (!exists(folder)) return;
  const File lock = lock_output(folder);
  const std::vector<std::uint64_t> segments = segment::list(folder);
  std::uint64_t length = 0;
  if (!segments.empty()) {
    const std::string last = read_file(segment::path_of(folder, segments.back())).value();
    std::uint64_t chunks = segment::decode_header(last).chunks_before;
    length = segments.back();
    std::string_view rest = std::string_view(last).substr(segment::header_bytes);
    while (const std::optional<segment::Record> chunk = segment::take_record(rest)) {
      length += chunk->bytes.size();
      ++chunks;
    }
    // The writer may have the digest of one that is empty already.
    if (length != segments.back()) {
      replace_file(segment::path_of(folder, length), segment::encode_header({chunks, salt}));
    }
  }
  // Also the draft of a segment that a crash has left.
  for (const std::string& name : list_folder(folder)) {
    if (folder / name != segment::path_of(folder, length)) remove_path(folder / name);
  }
}

bool is_output_erased(const Path& folder, std::uint64_t length) {
  std::error_code missing;
  return segment::list(folder) == std::vector{length} &&
         file_size(segment::path_of(folder, length), missing) == segment::header_bytes;
}

}  // namespace airlock
