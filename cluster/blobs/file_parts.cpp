#include "cluster/blobs/file_parts.hpp"

#include <unistd.h>

#include <boost/endian/conversion.hpp>

#include "base/crypto.hpp"

namespace airlock::cluster {
namespace {

constexpr std::size_t blob_page_bytes = 4096;
constexpr std::size_t page_offset_bytes = sizeof(std::uint64_t);
constexpr std::size_t page_record_bytes = page_offset_bytes + blob_page_bytes;
constexpr std::size_t part_bytes_max = 1024 * page_record_bytes;
constexpr std::size_t blob_read_bytes = 64 * blob_page_bytes;

void append_page(std::string& part, std::uint64_t offset, std::string_view page) {
  static const std::string zeroes(blob_page_bytes, 0);
  if (zeroes.starts_with(page)) return;
  std::array<unsigned char, page_offset_bytes> stored{};
  boost::endian::store_little_u64(stored.data(), offset);
  part.append(stored.begin(), stored.end()).append(page);
}

/// Reads the part at `offset`, and moves `offset` past it. Empty if only zeroes are left.
std::string gather_part(const File& file, std::uint64_t& offset) {
  std::string part;
  while (part.size() < part_bytes_max) {
    const off_t data = lseek(file.descriptor(), static_cast<off_t>(offset), SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    if (data < 0) throw_system_failure("read " + file.path().string());
    offset = data - data % blob_page_bytes;
    const std::string block = file.read_at(offset, blob_read_bytes);
    for (std::size_t at = 0; at < block.size() && part.size() < part_bytes_max;) {
      const std::string_view page = std::string_view(block).substr(at, blob_page_bytes);
      append_page(part, offset, page);
      at += page.size();
      offset += page.size();
    }
  }
  return part;
}

}  // namespace

FileIndex index_file(const File& file) {
  FileIndex index{.size = file.size()};
  for (std::uint64_t offset = 0;;) {
    const std::uint64_t start = offset;
    const std::string part = gather_part(file, offset);
    if (part.empty()) return index;
    index.parts.push_back({start, to_hex(sha256(part))});
  }
}

std::string digest_of_index(const FileIndex& index) { return to_hex(sha256(to_text(index))); }

std::string read_file_part(const File& file, const FilePart& part) {
  std::uint64_t offset = part.offset;
  std::string bytes = gather_part(file, offset);
  if (to_hex(sha256(bytes)) == part.sha256) return bytes;
  throw Failure(Errc::conflict,
                file.path().filename().string() + " has changed while it was being uploaded");
}

void write_file_part(const File& file, std::string_view bytes) {
  std::string run;
  std::uint64_t run_offset = 0;
  for (std::size_t at = 0; at + page_offset_bytes < bytes.size(); at += page_record_bytes) {
    const std::uint64_t offset =
        boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(&bytes[at]));
    if (offset != run_offset + run.size()) {
      file.write_at(std::exchange(run_offset, offset), run);
      run.clear();
    }
    run += bytes.substr(at + page_offset_bytes, blob_page_bytes);
  }
  file.write_at(run_offset, run);
}

}  // namespace airlock::cluster
