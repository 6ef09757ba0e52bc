#include "images/oci/tar.hpp"

#include <fmt/core.h>

#include <climits>

#include "base/error.hpp"

namespace airlock {
namespace {

constexpr std::size_t block_bytes = 64 * 1024;

// SquashFS holds only these namespaces, and overlay attributes could reach into lower layers.
bool is_kept_attribute(std::string_view name) {
  return name.starts_with("user.") || name.starts_with("security.") ||
         (name.starts_with("trusted.") && !name.starts_with("trusted.overlay."));
}

std::string error_text(archive* source) {
  const char* text = archive_error_string(source);
  return text == nullptr ? "it is damaged" : text;
}

}  // namespace

TarEntry new_tar_entry(unsigned type, unsigned permissions) {
  TarEntry entry(archive_entry_new(), archive_entry_free);
  archive_entry_set_mode(entry.get(), type | permissions);
  archive_entry_set_size(entry.get(), 0);
  return entry;
}

TarEntry copy_tar_entry(archive_entry* source) {
  const unsigned type = archive_entry_filetype(source);
  TarEntry entry = new_tar_entry(type, archive_entry_perm(source));
  archive_entry_set_uid(entry.get(), archive_entry_uid(source));
  archive_entry_set_gid(entry.get(), archive_entry_gid(source));
  archive_entry_set_mtime(entry.get(), std::max<time_t>(archive_entry_mtime(source), 0), 0);
  archive_entry_set_rdev(entry.get(), archive_entry_rdev(source));
  if (type == AE_IFREG) archive_entry_set_size(entry.get(), archive_entry_size(source));
  if (type == AE_IFLNK) archive_entry_copy_symlink(entry.get(), archive_entry_symlink(source));

  std::set<std::string> seen;  // libarchive writes each attribute in two ways, and reads both.
  const char* name = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  archive_entry_xattr_reset(source);
  while (archive_entry_xattr_next(source, &name, &value, &size) == ARCHIVE_OK) {
    if (is_kept_attribute(name) && seen.insert(name).second) {
      archive_entry_xattr_add_entry(entry.get(), name, value, size);
    }
  }
  return entry;
}

std::string clean_tar_name(const char* name) {
  const std::string_view whole = name == nullptr ? "" : name;
  const auto refuse = [&](const char* fault) {
    return Failure(Errc::invalid_request,
                   fmt::format("the name '{}' {}", whole.substr(0, 200), fault));
  };
  if (whole.size() >= PATH_MAX) throw refuse("is too long");
  std::string clean;
  for (const Path& part : Path(whole).relative_path()) {
    if (part == "..") throw refuse("leads out of its folder");
    if (part.native().size() > NAME_MAX) throw refuse("is too long");
    if (!part.empty() && part != ".") clean.append(clean.empty() ? "" : "/").append(part.native());
  }
  return clean;
}

TarReader::TarReader(const Path& file) : archive_(archive_read_new(), archive_read_free) {
  for (const auto support : {archive_read_support_format_tar, archive_read_support_format_empty,
                             archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                             archive_read_support_filter_xz, archive_read_support_filter_bzip2}) {
    support(archive_.get());
  }
  if (archive_read_open_filename(archive_.get(), file.c_str(), block_bytes) != ARCHIVE_OK) fail();
}

void TarReader::fail() const {
  throw Failure(Errc::invalid_request, "cannot read a tar archive: " + error_text(archive_.get()));
}

archive_entry* TarReader::next() {
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(archive_.get(), &entry);
  if (status == ARCHIVE_EOF) return nullptr;
  // A name that is not ASCII gives a warning, and is kept as it is.
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) fail();
  return entry;
}

void TarReader::read_content(const std::function<void(std::string_view)>& take) {
  std::array<char, block_bytes> block;
  while (const la_ssize_t count = archive_read_data(archive_.get(), block.data(), block.size())) {
    if (count < 0) fail();
    take({block.data(), static_cast<std::size_t>(count)});
  }
}

TarWriter::TarWriter(const Path& file)
    : file_(file, O_WRONLY | O_CREAT | O_TRUNC), archive_(archive_write_new(), archive_write_free) {
  archive_write_set_format_pax_restricted(archive_.get());
  archive_write_set_options(archive_.get(), "hdrcharset=BINARY,xattrheader=SCHILY");
  if (archive_write_open_fd(archive_.get(), file_.descriptor()) != ARCHIVE_OK) fail();
}

void TarWriter::fail() const {
  throw Failure(Errc::operation_failed, "cannot write an archive: " + error_text(archive_.get()));
}

void TarWriter::begin(const TarEntry& entry, const std::string& name) {
  archive_entry_copy_pathname(entry.get(), name.c_str());
  if (archive_write_header(archive_.get(), entry.get()) < ARCHIVE_WARN) fail();
}

void TarWriter::write(std::string_view content) {
  if (archive_write_data(archive_.get(), content.data(), content.size()) < 0) fail();
}

void TarWriter::finish() {
  if (archive_write_close(archive_.get()) != ARCHIVE_OK) fail();
}

}  // namespace airlock
