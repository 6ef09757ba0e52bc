#pragma once

#include <fcntl.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

/// File operations, most of them crash-safe. Every call may wait for the disk and throw Failure.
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
  /// Opens `path` with the flags of open(2). A new file gets mode 0600.
  File(Path path, int flags);
  static std::optional<File> open_if_present(const Path& path, int flags);

  /// Reads `count` bytes at `offset`. Returns fewer only at the end of the file.
  [[nodiscard]] std::string read_at(std::uint64_t offset, std::size_t count) const;
  void write_at(std::uint64_t offset, std::string_view bytes) const;
  void resize(std::uint64_t size) const;
  void sync() const;
  [[nodiscard]] std::uint64_t size() const;
  /// Takes an exclusive flock, held until the file is closed. Returns false if it is taken.
  [[nodiscard]] bool try_lock() const;
  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] int descriptor() const { return descriptor_.get(); }

 private:
  File(Path path, Descriptor descriptor);

  Path path_;
  Descriptor descriptor_;
};

/// Returns the whole file, or nullopt if it does not exist. Works in /proc too.
std::optional<std::string> read_file(const Path& path);

/// Replaces the file atomically and durably: a crash leaves either the old content or the new.
void replace_file(const Path& path, std::string_view bytes);

/// Makes a file's content, or a folder's entries, durable.
void sync_path(const Path& path);

/// Durably makes the folder and any missing parents, with mode 0700.
void make_folder(const Path& path);

void move_path(const Path& from, const Path& to);

/// Removes a file or a whole folder. It need not exist.
void remove_path(const Path& path);

/// Returns the sorted names of the folder's entries. A missing folder has none.
std::vector<std::string> list_folder(const Path& path);

/// Copies `from` to the new file `to`: by reflink if the filesystem can, and otherwise leaving
/// holes for pages of zeroes. The copy is not synced.
void copy_sparse_file(const Path& from, const Path& to);
/// Like copy_sparse_file(), but never reflinks, so zeroes become holes on every filesystem.
void copy_without_zeroes(const File& source, const Path& to);

/// A CRC-32 of the size, and of each page that is not all zeroes with its offset.
std::uint32_t checksum_of_sparse_file(const Path& path);

/// What an unprivileged user may still write to the filesystem that holds `path`.
std::int64_t free_disk_mib(const Path& path);

std::string sha256_of_file(const Path& path);

}  // namespace airlock
