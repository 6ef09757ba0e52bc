#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

#include "guest/files/draft_name.hpp"
#include "guest/files/tar.hpp"

namespace airlock::files {
namespace {

using Archive = std::unique_ptr<archive, int (*)(archive*)>;

std::string reason_of(const Archive& archive) {
  const char* reason = archive_error_string(archive.get());
  return reason != nullptr ? reason : "no reason is known";
}

[[noreturn]] void refuse_entry(const std::string& name, const std::string& fault) {
  throw std::invalid_argument("the archive's entry '" + name + "' " + fault);
}

class Unpacker {
 public:
  Unpacker(const ByteSource& source, const UnpackRules& rules) : source_(source), rules_(rules) {
    const int exact_modes = rules.on_left_out ? 0 : ARCHIVE_EXTRACT_PERM;
    archive_write_disk_set_options(disk_.get(), ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                                                    ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                                                    ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS |
                                                    ARCHIVE_EXTRACT_TIME | exact_modes);
    archive_read_support_format_tar(tar_.get());
    require_read(archive_read_open(tar_.get(), this, nullptr, on_need, nullptr));
  }

  void run() {
    archive_entry* entry = nullptr;
    while (require_read(archive_read_next_header(tar_.get(), &entry)) != ARCHIVE_EOF) add(entry);
    // The source is read to its end, since it may report a failure only there.
    while (!source_().empty()) {
    }
    // libarchive takes a cut between two entries for the end.
    if (archive_filter_bytes(tar_.get(), 0) == archive_read_header_position(tar_.get())) {
      throw std::invalid_argument("this is not a whole tar archive: it lacks its end marker");
    }
    require_written(archive_write_close(disk_.get()), rules_.new_top);
  }

 private:
  /// Returns the entry's path relative to the target folder; empty for the folder itself.
  [[nodiscard]] std::string place_of(const char* name) const {
    if (name == nullptr) throw std::invalid_argument("an entry of the archive has no name");
    std::filesystem::path place = rules_.new_top == "." ? "" : rules_.new_top;
    bool below_top = rules_.top == ".";
    for (const std::filesystem::path& part : std::filesystem::path(name)) {
      if (part.empty() || part == ".") continue;
      if (part.is_absolute() || part == ".." || (!below_top && part != rules_.top)) {
        refuse_entry(name, "lies outside the target");
      }
      if (below_top) place /= part;
      below_top = true;
    }
    if (!below_top) refuse_entry(name, "lies outside the target");
    return place;
  }

  void add(archive_entry* entry) {
    const std::string place = place_of(archive_entry_pathname(entry));
    const mode_t type = archive_entry_filetype(entry);
    const char* original = archive_entry_hardlink(entry);
    if (place.empty()) {
      if (type != AE_IFDIR) refuse_entry(".", "is not a folder");
      return;
    }
    if (rules_.on_left_out) {
      if (original == nullptr && type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK) {
        return rules_.on_left_out(place);
      }
      archive_entry_set_perm(entry, archive_entry_perm(entry) & ACCESSPERMS);
    }
    if (original != nullptr) {
      archive_entry_copy_hardlink(entry, place_of(original).c_str());
      archive_entry_set_size(entry, 0);  // Content would be written into the original.
    } else if (type == AE_IFREG) {
      return add_file(entry, place);
    }
    archive_entry_copy_pathname(entry, place.c_str());
    require_written(archive_write_header(disk_.get(), entry), place);
    require_written(archive_write_finish_entry(disk_.get()), place);
  }

  void add_file(archive_entry* entry, const std::string& place) {
    const DraftName draft(place);
    archive_entry_copy_pathname(entry, draft.path().c_str());
    require_written(archive_write_header(disk_.get(), entry), place);
    const void* bytes = nullptr;
    std::size_t count = 0;
    la_int64_t offset = 0;
    while (require_read(archive_read_data_block(tar_.get(), &bytes, &count, &offset)) !=
           ARCHIVE_EOF) {
      require_written(archive_write_data_block(disk_.get(), bytes, count, offset), place);
    }
    // This only warns if it drops a set-id bit because the owner is now another.
    const int outcome = archive_write_finish_entry(disk_.get());
    if (outcome != ARCHIVE_WARN) require_written(outcome, place);
    if (rename(draft.path().c_str(), place.c_str()) < 0) {
      throw std::system_error(errno, std::generic_category(), "cannot write '" + place + "'");
    }
  }

  static la_ssize_t on_need(archive* /*archive*/, void* self, const void** bytes) {
    auto& unpacker = *static_cast<Unpacker*>(self);
    try {
      const std::string_view next = unpacker.source_();
      *bytes = next.data();
      return static_cast<la_ssize_t>(next.size());
    } catch (...) {
      unpacker.thrown_ = std::current_exception();
      return -1;
    }
  }

  // A name that is not ASCII comes with a warning, and with its bytes as they are.
  int require_read(int outcome) const {
    if (thrown_) std::rethrow_exception(thrown_);
    if (outcome >= ARCHIVE_OK || outcome == ARCHIVE_WARN) return outcome;
    throw std::invalid_argument("this is not a whole, uncompressed tar archive: " +
                                reason_of(tar_));
  }

  void require_written(la_ssize_t outcome, const std::string& place) const {
    if (outcome >= ARCHIVE_OK) return;
    const int error = archive_errno(disk_.get());
    if (error <= 0) refuse_entry(place, "is refused: " + reason_of(disk_));
    throw std::system_error(error, std::generic_category(), "cannot write '" + place + "'");
  }

  const ByteSource& source_;
  const UnpackRules& rules_;
  std::exception_ptr thrown_;
  Archive tar_{archive_read_new(), archive_read_free};
  Archive disk_{archive_write_disk_new(), archive_write_free};
};

}  // namespace

void unpack(const ByteSource& source, const std::string& folder, const UnpackRules& rules) {
  if (chdir(folder.c_str()) < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot enter '" + folder + "'");
  }
  Unpacker(source, rules).run();
}

}  // namespace airlock::files
