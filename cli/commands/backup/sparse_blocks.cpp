#include "cli/commands/backup/sparse_blocks.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace airlock::cli {
namespace {

constexpr std::size_t backup_page_bytes = 4096;

bool is_all_zeroes(std::string_view bytes) {
  static const std::string zeroes(backup_block_bytes, 0);
  return zeroes.starts_with(bytes);
}

}  // namespace

void for_each_data_block(const File& file, const StopSignal& stop, const BytesVisitor& visit) {
  constexpr auto step = static_cast<off_t>(backup_block_bytes);
  for (off_t offset = 0; (offset = lseek(file.descriptor(), offset, SEEK_DATA)) >= 0;
       offset += step) {
    stop.wait(-1, 0, 0);
    offset -= offset % step;
    const std::string block = file.read_at(offset, backup_block_bytes);
    if (!is_all_zeroes(block)) visit(offset, block);
  }
  if (errno != ENXIO) throw_system_failure("read " + file.path().string());
}

void for_each_data_page(std::string_view block, const BytesVisitor& visit) {
  for (std::size_t at = 0; at < block.size(); at += backup_page_bytes) {
    const std::string_view page = block.substr(at, backup_page_bytes);
    if (!is_all_zeroes(page)) visit(at, page);
  }
}

std::uint64_t data_bytes_in(std::string_view block) {
  std::uint64_t bytes = 0;
  for_each_data_page(block,
                     [&](std::uint64_t /*at*/, std::string_view page) { bytes += page.size(); });
  return bytes;
}

void write_data_pages(const File& file, std::uint64_t offset, std::string_view block) {
  std::uint64_t run_start = 0;
  std::uint64_t run_end = 0;
  const auto write_run = [&] {
    file.write_at(offset + run_start, block.substr(run_start, run_end - run_start));
  };
  for_each_data_page(block, [&](std::uint64_t at, std::string_view page) {
    if (at != run_end) {
      write_run();
      run_start = at;
    }
    run_end = at + page.size();
  });
  write_run();
}

void make_private_folders(const Path& path) {
  if (is_directory(path)) return;
  make_private_folders(path.parent_path());
  if (mkdir(path.c_str(), 0700) != 0) throw_system_failure("make the folder " + path.string());
}

void sync_filesystem_of(const File& file) {
  if (syncfs(file.descriptor()) != 0) throw_system_failure("sync " + file.path().string());
}

}  // namespace airlock::cli
