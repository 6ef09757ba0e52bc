#include "images/build/copied_files.hpp"

#include <fmt/core.h>

#include <fnmatch.h>

#include "base/crypto.hpp"
#include "images/build/build_plan.hpp"
#include "images/build/disk_guard.hpp"
#include "images/catalog/layer_store.hpp"
#include "images/oci/tar.hpp"

namespace airlock {
namespace {

constexpr std::size_t header_bytes = 1024;
constexpr std::size_t read_bytes = 256 * 1024;

class Selection {
 public:
  explicit Selection(const Path& target) : writer_(target), disk_(target) {}

  void begin(const TarEntry& entry, const std::string& name) {
    archive_entry* raw = entry.get();
    room_ -= archive_entry_size(raw);
    if (room_ < 0) throw Failure(Errc::invalid_request, "a step may copy at most 32 GiB");
    const auto or_empty = [](const char* text) { return text == nullptr ? "" : text; };
    hash_.update(fmt::format(
        "{1}{0}{2}{0}{3}{0}{4} {5} {6} {7}{0}", '\0', name, or_empty(archive_entry_symlink(raw)),
        or_empty(archive_entry_hardlink(raw)), archive_entry_mode(raw), archive_entry_size(raw),
        archive_entry_uid(raw), archive_entry_gid(raw)));
    disk_.admit(header_bytes);
    writer_.begin(entry, name);
  }

  void write(std::string_view content) {
    disk_.admit(content.size());
    hash_.update(content);
    writer_.write(content);
  }

  void add(const TarEntry& entry, const std::string& name, TarReader& reader) {
    begin(entry, name);
    reader.read_content([this](std::string_view content) { write(content); });
  }

  void add(const TarEntry& entry, const std::string& name, const File& file) {
    const std::uint64_t size = file.size();
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
    begin(entry, name);
    for (std::uint64_t at = 0; at < size; at += read_bytes) write(file.read_at(at, read_bytes));
  }

  /// If the reader's current file is an archive, adds its entries and returns true. Otherwise adds
  /// the file itself. `spare` is the path for a temporary copy.
  bool add_unpacked(const TarEntry& entry, const std::string& name, TarReader& reader,
                    const Path& spare) {
    const File file(spare, O_RDWR | O_CREAT | O_TRUNC);
    reader.read_content([&](std::string_view content) {
      disk_.admit(content.size());
      file.write_at(file.size(), content);
    });
    auto has_entry = attempt([&] { return TarReader(spare).next() != nullptr; });
    if (has_entry.error() != nullptr || !has_entry.value()) {
      add(entry, name, file);
      return false;
    }
    TarReader inner(spare);
    while (archive_entry* original = inner.next()) {
      const std::string inner_name = clean_tar_name(archive_entry_pathname(original));
      const TarEntry copy = copy_tar_entry(original);
      if (const char* link = archive_entry_hardlink(original)) {
        archive_entry_set_filetype(copy.get(), AE_IFREG);
        archive_entry_copy_hardlink(copy.get(), clean_tar_name(link).c_str());
      }
      if (!inner_name.empty()) add(copy, inner_name, inner);
    }
    return true;
  }

  std::string finish() {
    writer_.finish();
    return to_hex(hash_.digest());
  }

 private:
  TarWriter writer_;
  DiskGuard disk_;
  Sha256 hash_;
  std::int64_t room_ = layer_bytes_max;
};

/// Returns the rest of `name` below the part that `pattern` matches, or nullopt for no match.
std::optional<std::string> below_match(const std::string& pattern, const std::string& name) {
  if (pattern.empty()) return name;
  for (std::size_t end = name.find('/');; end = name.find('/', end + 1)) {
    const std::string start = name.substr(0, end);
    if (start == pattern || fnmatch(pattern.c_str(), start.c_str(), FNM_PATHNAME) == 0) {
      return end == std::string::npos ? "" : name.substr(end + 1);
    }
    if (end == std::string::npos) return std::nullopt;
  }
}

/// Only a hard link's first name has the content, so that name must be in a copied folder too.
TarEntry copy_selected_entry(archive_entry* original, const std::string& pattern,
                             const std::string& name) {
  TarEntry entry = copy_tar_entry(original);
  archive_entry_set_uid(entry.get(), 0);
  archive_entry_set_gid(entry.get(), 0);
  const char* link = archive_entry_hardlink(original);
  if (link == nullptr) return entry;
  const std::string first_name = below_match(pattern, clean_tar_name(link)).value_or("");
  if (first_name.empty() || below_match(pattern, name) == "") {
    throw Failure(Errc::invalid_request,
                  "'" + name + "' is a hard link; make the context with --hard-dereference");
  }
  archive_entry_set_filetype(entry.get(), AE_IFREG);
  archive_entry_copy_hardlink(entry.get(), first_name.c_str());
  return entry;
}

}  // namespace

CopiedFiles select_files(const Path& context, const std::vector<std::string>& patterns,
                         bool unpacks_archives, const Path& target) {
  Selection selection(target);
  int plain_files = 0;
  bool has_folder = false;
  for (const std::string& written : patterns) {
    const std::string pattern = clean_tar_name(written.c_str());
    bool matched = pattern.empty();
    TarReader reader(context);
    while (archive_entry* original = reader.next()) {
      const std::string name = clean_tar_name(archive_entry_pathname(original));
      const std::optional<std::string> below = below_match(pattern, name);
      if (!below) continue;
      matched = true;
      const TarEntry entry = copy_selected_entry(original, pattern, name);
      const unsigned type = archive_entry_filetype(original);
      const std::string leaf = Path(name).filename();
      if (!below->empty() || type == AE_IFDIR) {
        has_folder = true;
        if (!below->empty()) selection.add(entry, *below, reader);
      } else if (!unpacks_archives || type != AE_IFREG) {
        ++plain_files;
        selection.add(entry, leaf, reader);
      } else if (selection.add_unpacked(entry, leaf, reader, target.string() + ".inner")) {
        has_folder = true;
      } else {
        ++plain_files;
      }
    }
    // As in Docker, a wildcard among other sources may match nothing.
    if (!matched && (patterns.size() == 1 || pattern.find_first_of("*?[") == std::string::npos)) {
      throw Failure(Errc::invalid_request,
                    "'" + written + "' is not in the build context, or .dockerignore excludes it");
    }
  }
  return {selection.finish(), plain_files == 1 && !has_folder};
}

CopiedFiles wrap_file(const Path& source, const std::string& name, const Path& target) {
  Selection selection(target);
  selection.add(new_tar_entry(AE_IFREG, 0644), name, File(source, O_RDONLY));
  return {selection.finish(), true};
}

}  // namespace airlock
