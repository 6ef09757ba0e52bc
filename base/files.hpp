#pragma once

#include <fcntl.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

/// Files that survive a power cut. Every call may wait for the disk, and throws Failure.
namespace airlock {

using Path = std::filesystem::path;

/// Throws for the current errno. `action` completes "cannot …".
[[noreturn]] void throw_system_failure(const std::string& action);

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

class File {
 public:
  /// With O_CREAT, a new file is for its owner alone.
  File(Path path, int flags);
  static std::optional<File> open_if_present(const Path& path, int flags);

  /// Shorter only at the end of the file.
  [[nodiscard]] std::string read_at(std::uint64_t offset, std::size_t count) const;
  void write_at(std::uint64_t offset, std::string_view bytes) const;
  void resize(std::uint64_t size) const;
  void sync() const;
  [[nodiscard]] std::uint64_t size() const;
  /// Takes the file's lock until it is closed. False if someone else has it.
  [[nodiscard]] bool try_lock() const;
  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] int descriptor() const { return descriptor_.get(); }

 private:
  File(Path path, Descriptor descriptor);

  Path path_;
  Descriptor descriptor_;
};

/// Empty if there is no such file. Works in /proc too.
std::optional<std::string> read_file(const Path& path);

/// After a crash the file is either the old one or the new one.
void replace_file(const Path& path, std::string_view bytes);

/// Makes a file's content, or a folder's entries, durable.
void sync_path(const Path& path);

/// Makes the folder and any missing parents, for their owner alone.
void make_folder(const Path& path);

void move_path(const Path& from, const Path& to);

/// Removes a file or a whole folder. It need not exist.
void remove_path(const Path& path);

/// In order. A missing folder is empty.
std::vector<std::string> list_folder(const Path& path);

/// Shares blocks where the filesystem can, and else leaves holes for holes and zeroes.
/// The copy is not synced.
void copy_sparse_file(const Path& from, const Path& to);
/// The same, but shares no blocks, so that it leaves holes on every filesystem.
void copy_without_zeroes(const File& source, const Path& to);

/// A CRC-32 of the size, and of each page that is not all zeroes with its offset.
std::uint32_t checksum_of_sparse_file(const Path& path);

/// What an unprivileged user may still write to the filesystem that holds `path`.
std::int64_t free_disk_mib(const Path& path);

std::string sha256_of_file(const Path& path);

}  // namespace airlock
