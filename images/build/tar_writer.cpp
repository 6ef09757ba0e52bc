#include "images/build/tar_writer.hpp"

#include "base/error.hpp"
#include "images/build/disk_guard.hpp"

namespace airlock {

TarEntry new_tar_entry(unsigned type, unsigned permissions) {
  TarEntry entry(archive_entry_new(), archive_entry_free);
  archive_entry_set_mode(entry.get(), type | permissions);
  archive_entry_set_size(entry.get(), 0);
  return entry;
}

TarWriter::TarWriter(const Path& file)
    : file_(file, O_WRONLY | O_CREAT | O_TRUNC), archive_(archive_write_new(), archive_write_free) {
  archive_write_set_format_pax_restricted(archive_.get());
  archive_write_set_options(archive_.get(), "hdrcharset=BINARY,xattrheader=SCHILY");
  if (archive_write_open_fd(archive_.get(), file_.descriptor()) != ARCHIVE_OK) fail();
}

void TarWriter::fail() const {
  const char* reason = archive_error_string(archive_.get());
  throw Failure(Errc::operation_failed,
                std::string("cannot write an archive: ") + (reason == nullptr ? "" : reason));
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

void wrap_file(const Path& source, const std::string& name, const Path& target) {
  constexpr std::size_t block_bytes = 256 * 1024;
  const File file(source, O_RDONLY);
  const std::uint64_t size = file.size();
  const TarEntry entry = new_tar_entry(AE_IFREG, 0644);
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
  DiskGuard disk(target);
  TarWriter writer(target);
  writer.begin(entry, name);
  for (std::uint64_t at = 0; at < size; at += block_bytes) {
    disk.admit(block_bytes);
    writer.write(file.read_at(at, block_bytes));
  }
  writer.finish();
}

}  // namespace airlock
