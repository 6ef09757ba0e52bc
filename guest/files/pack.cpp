#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <memory>
#include <set>
#include <vector>

#include "guest/files/tar.hpp"

namespace airlock::files {
namespace {

constexpr int block_bytes = 64 * 1024;

[[noreturn]] void throw_unreadable(const std::string& path, int error = errno) {
  throw std::system_error(error, std::generic_category(), "cannot read '" + path + "'");
}

class Packer {
 public:
  explicit Packer(const ByteSink& sink) : sink_(sink) {
    // GNU's format takes names as bytes, where pax wants to know their encoding.
    require(archive_write_set_format_gnutar(archive_.get()));
    archive_write_set_bytes_per_block(archive_.get(), block_bytes);
    archive_write_set_bytes_in_last_block(archive_.get(), 1);
    archive_entry_linkresolver_set_strategy(links_.get(), ARCHIVE_FORMAT_TAR_GNUTAR);
    require(archive_write_open(archive_.get(), this, nullptr, on_bytes, nullptr));
  }
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;
  // Freeing closes an archive, and one that was cut short must not get a proper end.
  ~Packer() { abandoned_ = true; }

  void add(const std::string& path, const std::string& name) {
    struct stat status{};
    if (lstat(path.c_str(), &status) < 0) throw_unreadable(path);
    if (S_ISSOCK(status.st_mode)) return;
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> owned(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry* entry = owned.get();
    archive_entry_copy_stat(entry, &status);
    archive_entry_copy_pathname(entry, name.c_str());
    if (S_ISLNK(status.st_mode)) {
      archive_entry_copy_symlink(entry, std::filesystem::read_symlink(path).c_str());
    }
    archive_entry* unused = nullptr;
    archive_entry_linkify(links_.get(), &entry, &unused);
    require(archive_write_header(archive_.get(), entry));
    if (S_ISREG(status.st_mode) && archive_entry_hardlink(entry) == nullptr) {
      add_content(path, status.st_size);
    }
    if (S_ISDIR(status.st_mode)) add_children(path + '/', name + '/');
  }

  void finish() { require(archive_write_close(archive_.get())); }

 private:
  void add_children(const std::string& path, const std::string& name) {
    std::error_code error;
    std::set<std::string> children;
    for (const auto& child : std::filesystem::directory_iterator(path, error)) {
      children.insert(child.path().filename());
    }
    if (error) throw_unreadable(path, error.value());
    for (const std::string& child : children) add(path + child, name + child);
  }

  void add_content(const std::string& path, std::size_t left) {
    const int file = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) throw_unreadable(path);
    const std::unique_ptr<const int, void (*)(const int*)> closer(
        &file, [](const int* number) { close(*number); });
    while (left > 0) {
      const ssize_t count = read(file, block_.data(), std::min(left, block_.size()));
      if (count < 0) throw_unreadable(path);
      if (count == 0) throw std::runtime_error("'" + path + "' shrank while it was read");
      require(archive_write_data(archive_.get(), block_.data(), count));
      left -= count;
    }
  }

  static la_ssize_t on_bytes(archive* /*archive*/, void* self, const void* bytes,
                             std::size_t count) {
    auto& packer = *static_cast<Packer*>(self);
    if (packer.abandoned_) return -1;
    try {
      packer.sink_({static_cast<const char*>(bytes), count});
      return static_cast<la_ssize_t>(count);
    } catch (...) {
      packer.thrown_ = std::current_exception();
      return -1;
    }
  }

  void require(la_ssize_t outcome) const {
    if (thrown_) std::rethrow_exception(thrown_);
    if (outcome >= ARCHIVE_OK) return;
    const char* reason = archive_error_string(archive_.get());
    throw std::runtime_error(std::string("cannot make an archive: ") + (reason ? reason : ""));
  }

  const ByteSink& sink_;
  std::exception_ptr thrown_;
  bool abandoned_ = false;
  std::vector<char> block_ = std::vector<char>(block_bytes);
  std::unique_ptr<archive_entry_linkresolver, void (*)(archive_entry_linkresolver*)> links_{
      archive_entry_linkresolver_new(), archive_entry_linkresolver_free};
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_write_new(), archive_write_free};
};

}  // namespace

std::string top_name_of(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::string(name.empty() || name == ".." ? "." : name);
}

void pack(const std::string& path, const std::string& top, const ByteSink& sink) {
  Packer packer(sink);
  packer.add(path, top);
  packer.finish();
}

}  // namespace airlock::files
