#include "guest/agent/tools/file_access.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>

#include "guest/agent/refusal.hpp"
#include "guest/protocol/file_names.hpp"

namespace airlock::guest {
namespace {

Descriptor open_folder_if_allowed(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY));
}

}  // namespace

std::string bytes_of_name(const nlohmann::json& text) {
  std::optional<std::string> bytes = protocol::name_from_text(text.get<std::string>());
  if (!bytes) throw Refused("invalid", "a path contains a NUL byte");
  return std::move(*bytes);
}

std::string path_from(const Tool& tool, const nlohmann::json& text) {
  std::string given = bytes_of_name(text);
  if (tool.on_behalf && (given == "~" || given.starts_with("~/"))) given.front() = '.';
  std::filesystem::path path = "/";
  // Not lexically_normal(): ".." after a symbolic link is for the kernel to resolve.
  for (const auto& part : std::filesystem::path(tool.account.home) / given) {
    path /= part == "." ? "" : part;
  }
  // E2B normalizes a relative path, and its clients compare the result.
  if (tool.on_behalf && !given.starts_with('/')) return path.lexically_normal();
  return path;
}

std::string without_final_slash(std::string path) {
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

std::string parent_of(const std::string& path) {
  return std::filesystem::path(without_final_slash(path)).parent_path();
}

std::string child_of(const std::string& folder, std::string_view name) {
  if (folder.empty() || name.empty() || folder.ends_with('/')) return folder + std::string(name);
  return (folder + '/').append(name);
}

std::optional<struct stat> status_if_present(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0) return status;
  if (errno != ENOENT) throw_errno("reach", in_quotes(path));
  return std::nullopt;
}

void require_folder(const std::string& path) {
  struct stat status{};
  check(stat(path.c_str(), &status), "reach", in_quotes(path));
  if (!S_ISDIR(status.st_mode)) throw Refused("invalid", in_quotes(path) + " is not a folder");
}

void require_regular(const struct stat& status, const std::string& path) {
  if (S_ISREG(status.st_mode)) return;
  throw Refused("invalid", in_quotes(path) + (S_ISDIR(status.st_mode)
                                                  ? " is a folder, which travels with format=tar"
                                                  : " is not a regular file"));
}

void refuse_folder(const struct stat& status, const std::string& path) {
  if (S_ISDIR(status.st_mode)) throw Refused("invalid", in_quotes(path) + " is a directory");
}

void make_folders(const std::string& path, const Account* owner) {
  if (status_if_present(path)) return;
  make_folders(parent_of(path), owner);
  if (mkdir(path.c_str(), ACCESSPERMS) < 0) {
    if (errno != EEXIST) throw_errno("make", in_quotes(path));
  } else if (owner != nullptr) {
    check(lchown(path.c_str(), owner->user, owner->group), "set the owner of", in_quotes(path));
  }
  sync_folder(parent_of(path));
}

void sync_file(const Descriptor& file) {
  // The files of /proc have nothing to sync.
  if (fsync(file.number()) < 0 && errno != EINVAL) throw_errno("sync", "the disk");
}

void sync_folder(const std::string& path) {
  const Descriptor folder = open_folder_if_allowed(path);
  folder.is_open() ? sync_file(folder) : sync();
}

void sync_filesystem_of(const std::string& folder) {
  const Descriptor opened = open_folder_if_allowed(folder);
  if (!opened.is_open()) return sync();
  check(syncfs(opened.number()), "sync the disk");
}

std::string_view read_block(int file, std::uint64_t bytes_max) {
  static std::array<char, block_bytes> block;
  const ssize_t count = check(read(file, block.data(), std::min(bytes_max, block.size())), "read");
  return {block.data(), static_cast<std::size_t>(count)};
}

void write_all(int file, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count < 0) throw_errno("write", name.empty() ? "" : in_quotes(name));
    bytes.remove_prefix(count);
  }
}

std::int64_t now_unix_ms() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

}  // namespace airlock::guest
