#include "base/files.hpp"

#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <system_error>

#include "base/crypto.hpp"
#include "base/error.hpp"

namespace airlock {
namespace {

constexpr std::size_t page_bytes = 4096;
constexpr std::size_t copy_block_bytes = 256 * page_bytes;

template <class Visit>
void for_each_block(const File& file, std::size_t block_bytes, Visit visit) {
  for (std::uint64_t offset = 0;; offset += block_bytes) {
    const std::string block = file.read_at(offset, block_bytes);
    visit(block);
    if (block.size() < block_bytes) return;
  }
}

/// Visits each run of pages that are not all zeroes, with its offset.
template <class Visit>
void for_each_data_run(const File& file, Visit visit) {
  const Path& path = file.path();
  static const std::string zeroes(page_bytes, 0);
  for (off_t offset = 0; (offset = lseek(file.descriptor(), offset, SEEK_DATA)) >= 0;) {
    const off_t hole = lseek(file.descriptor(), offset, SEEK_HOLE);
    if (hole < 0) throw_system_failure("read " + path.string());
    const std::string block =
        file.read_at(offset, std::min<off_t>(hole - offset, copy_block_bytes));
    const std::string_view bytes = block;
    std::size_t start = 0;
    for (std::size_t page = 0; page < bytes.size(); page += page_bytes) {
      if (bytes.substr(page, page_bytes) != zeroes) continue;
      if (page > start) visit(offset + start, bytes.substr(start, page - start));
      start = page + page_bytes;
    }
    if (start < bytes.size()) visit(offset + start, bytes.substr(start));
    offset += std::ssize(bytes);
  }
  if (errno != ENXIO) throw_system_failure("read " + path.string());
}

void copy_data(const File& source, const File& copy) {
  copy.resize(source.size());
  for_each_data_run(
      source, [&](std::uint64_t offset, std::string_view bytes) { copy.write_at(offset, bytes); });
}

Path folder_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

}  // namespace

void throw_system_failure(const std::string& action) {
  const int number = errno;
  const bool exhausted = number == ENOSPC || number == EDQUOT || number == EMFILE ||
                         number == ENFILE || number == ENOMEM;
  throw Failure(exhausted ? Errc::capacity_unavailable : Errc::internal,
                "cannot " + action + ": " + std::generic_category().message(number));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

File::File(Path path, Descriptor descriptor)
    : path_(std::move(path)), descriptor_(std::move(descriptor)) {}

File::File(Path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0600)) {
  if (!descriptor_) throw_system_failure("open " + path_.string());
}

std::optional<File> File::open_if_present(const Path& path, int flags) {
  Descriptor descriptor(open(path.c_str(), flags | O_CLOEXEC));
  if (descriptor) return File(path, std::move(descriptor));
  if (errno != ENOENT) throw_system_failure("open " + path.string());
  return std::nullopt;
}

std::string File::read_at(std::uint64_t offset, std::size_t count) const {
  std::string bytes(count, 0);
  std::size_t filled = 0;
  while (filled < count) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        pread(descriptor(), &bytes[filled], count - filled, static_cast<off_t>(offset + filled)));
    if (got < 0) throw_system_failure("read " + path_.string());
    if (got == 0) break;
    filled += got;
  }
  bytes.resize(filled);
  return bytes;
}

void File::write_at(std::uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(
        pwrite(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (written < 0) throw_system_failure("write " + path_.string());
    bytes.remove_prefix(written);
    offset += written;
  }
}

void File::resize(std::uint64_t size) const {
  if (ftruncate(descriptor(), static_cast<off_t>(size)) != 0) {
    throw_system_failure("resize " + path_.string());
  }
}

void File::sync() const {
  if (fsync(descriptor()) != 0) throw_system_failure("sync " + path_.string());
}

std::uint64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor(), &status) != 0) throw_system_failure("examine " + path_.string());
  return status.st_size;
}

bool File::try_lock() const {
  if (flock(descriptor(), LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) throw_system_failure("lock " + path_.string());
  return false;
}

std::optional<std::string> read_file(const Path& path) {
  const std::optional<File> file = File::open_if_present(path, O_RDONLY);
  if (!file) return std::nullopt;
  std::string bytes;
  for_each_block(*file, 4 * page_bytes, [&](const std::string& block) { bytes += block; });
  return bytes;
}

void replace_file(const Path& path, std::string_view bytes) {
  const Path draft = path.string() + ".new";
  const File file(draft, O_WRONLY | O_CREAT | O_TRUNC);
  file.write_at(0, bytes);
  file.sync();
  move_path(draft, path);
}

void sync_path(const Path& path) { File(path, O_RDONLY).sync(); }

void make_folder(const Path& path) {
  if (std::filesystem::is_directory(path)) return;
  make_folder(folder_of(path));
  if (mkdir(path.c_str(), 0700) != 0 && (errno != EEXIST || !std::filesystem::is_directory(path))) {
    throw_system_failure("make the folder " + path.string());
  }
  sync_path(folder_of(path));
}

void move_path(const Path& from, const Path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) throw_system_failure("move " + from.string());
  sync_path(folder_of(to));
}

void remove_path(const Path& path) {
  if (std::filesystem::remove_all(path) > 0) sync_path(folder_of(path));
}

std::vector<std::string> list_folder(const Path& path) {
  std::vector<std::string> names;
  if (!std::filesystem::exists(path)) return names;
  for (const auto& entry : std::filesystem::directory_iterator(path)) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

void copy_sparse_file(const Path& from, const Path& to) {
  const File source(from, O_RDONLY);
  const File copy(to, O_WRONLY | O_CREAT | O_EXCL);
  if (ioctl(copy.descriptor(), FICLONE, source.descriptor()) != 0) copy_data(source, copy);
}

void copy_without_zeroes(const File& source, const Path& to) {
  copy_data(source, File(to, O_WRONLY | O_CREAT | O_EXCL));
}

std::uint32_t checksum_of_sparse_file(const Path& path) {
  const File file(path, O_RDONLY);
  std::uint32_t checksum = 0;
  const auto add = [&](std::uint64_t offset, std::string_view bytes) {
    checksum = crc32_z(checksum, reinterpret_cast<const unsigned char*>(&offset), sizeof offset);
    checksum =
        crc32_z(checksum, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  };
  add(file.size(), "");
  for_each_data_run(file, [&](std::uint64_t offset, std::string_view bytes) {
    for (std::size_t page = 0; page < bytes.size(); page += page_bytes)
      add(offset + page, bytes.substr(page, page_bytes));
  });
  return checksum;
}

std::int64_t free_disk_mib(const Path& path) {
  return static_cast<std::int64_t>(space(path).available >> 20);
}

std::string sha256_of_file(const Path& path) {
  Sha256 hash;
  for_each_block(File(path, O_RDONLY), copy_block_bytes,
                 [&](const std::string& block) { hash.update(block); });
  return hash.digest();
}

}  // namespace airlock
