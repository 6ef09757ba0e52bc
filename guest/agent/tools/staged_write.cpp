#include "guest/agent/tools/staged_write.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "guest/agent/refusal.hpp"
#include "guest/files/uninterrupted.hpp"

namespace airlock::guest {
namespace {

// Unlike realpath(), it also follows a link to a file that is yet to be made.
std::string follow_links(std::filesystem::path path) {
  constexpr int links_max = 40;
  for (int followed = 0; followed < links_max; ++followed) {
    std::error_code no_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, no_link);
    if (no_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

Descriptor create(const files::DraftName& name, mode_t mode) {
  return Descriptor(open(name.path().c_str(), O_RDWR | O_CREAT | O_EXCL, mode));
}

// Copies the ACL, without which the group would get all that its mask allows, and `user.`
// attributes. Not capabilities, which any write clears, nor E2B's metadata of the old content.
void copy_attributes(const std::string& from, const Descriptor& to) {
  constexpr const char* access_list = "system.posix_acl_access";
  static std::array<char, XATTR_LIST_MAX> names;
  static std::array<char, XATTR_SIZE_MAX> value;
  fremovexattr(to.number(), access_list);  // The draft may have its folder's default.
  const ssize_t length = listxattr(from.c_str(), names.data(), names.size());
  for (const char* name = names.data(); name < names.data() + std::max<ssize_t>(length, 0);
       name += std::strlen(name) + 1) {
    const std::string_view text = name;
    const bool is_users = text.starts_with("user.") && !text.starts_with("user.e2b.");
    if (!is_users && text != access_list) continue;
    const ssize_t size = getxattr(from.c_str(), name, value.data(), value.size());
    if (size < 0) continue;
    check(fsetxattr(to.number(), name, value.data(), size, 0), "keep the attributes of",
          in_quotes(from));
  }
}

}  // namespace

StagedWrite::StagedWrite(const std::string& path, bool append, const Account* owner)
    : append_(append), owner_(owner) {
  if (path.ends_with('/')) throw Refused("invalid", in_quotes(path) + " names a folder");
  old_ = status_if_present(path);
  path_ = follow_links(path);
  if (old_) {
    require_regular(*old_, path);
    check(access(path_.c_str(), W_OK), "write", in_quotes(path));
  }
  if (append) {
    if (!old_) check(access(parent_of(path_).c_str(), W_OK), "write", in_quotes(path));
    content_ = Descriptor(check(memfd_create("append", 0), "gather the bytes"));
  } else if (owner_ != nullptr && old_ && old_->st_nlink > 1) {
    stage_in_tmp();
  } else if (!begin_draft()) {
    if (!old_ || errno == ENOSPC || errno == EDQUOT) throw_errno("write", in_quotes(path));
    stage_in_tmp();
  }
}

void StagedWrite::require_new() {
  replaces_ = false;
  if (old_) throw Refused("conflict", in_quotes(path_) + " exists already");
}

bool StagedWrite::begin_draft() {
  content_ =
      create(draft_.emplace(path_, owner_ != nullptr), old_ ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (!content_.is_open()) return false;
  if (owner_ != nullptr) {
    return fchown(content_.number(), owner_->user, owner_->group) == 0 || errno == EPERM;
  }
  return !old_ || fchown(content_.number(), old_->st_uid, old_->st_gid) == 0;
}

void StagedWrite::stage_in_tmp() {
  content_ = create(draft_.emplace("/tmp/"), S_IRUSR | S_IWUSR);
  check(content_.number(), "gather in /tmp the bytes for", in_quotes(path_));
  draft_.reset();
}

void StagedWrite::commit(bool durably, const Prepare& prepare) {
  if (!draft_) return copy_in(durably, prepare);
  if (prepare) prepare(content_, draft_->path());
  // The mode is set last, since writing clears set-id bits. Those must not pass to a new owner.
  if (old_) {
    copy_attributes(path_, content_);
    const mode_t mode = old_->st_mode & (owner_ != nullptr ? ACCESSPERMS : ALLPERMS);
    check(fchmod(content_.number(), mode), "keep the mode of", in_quotes(path_));
  }
  if (durably) sync_file(content_);
  if (renameat2(AT_FDCWD, draft_->path().c_str(), AT_FDCWD, path_.c_str(),
                replaces_ ? 0 : RENAME_NOREPLACE) < 0) {
    if (errno == EEXIST && !replaces_)
      throw Refused("conflict", in_quotes(path_) + " exists already");
    if (errno != EBUSY) throw_errno("write", in_quotes(path_));
    return copy_in(durably, prepare);  // It is a mount point.
  }
  has_changed_file_ = true;
  if (durably) sync_folder(parent_of(path_));
}

void StagedWrite::copy_in(bool durably, const Prepare& prepare) {
  const int flags = O_WRONLY | O_NONBLOCK | (append_ ? O_APPEND : 0) | (old_ ? 0 : O_CREAT);
  const Descriptor file(check(open(path_.c_str(), flags, DEFFILEMODE), "write", in_quotes(path_)));
  const off_t size = lseek(content_.number(), 0, SEEK_END);
  struct stat before{};
  check(fstat(file.number(), &before), "write", in_quotes(path_));

  const files::Uninterrupted guard;
  // Space is reserved first, so that a full disk shows before a byte has changed.
  const off_t start = append_ ? before.st_size : 0;
  if (size > 0 && fallocate(file.number(), FALLOC_FL_KEEP_SIZE, start, size) < 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    const int error = errno;
    std::ignore = ftruncate(file.number(), before.st_size);  // Gives back what it did reserve.
    throw std::system_error(error, std::generic_category(), "cannot write " + in_quotes(path_));
  }
  // The settings in /proc can be written, but not given away.
  if (owner_ != nullptr && fchown(file.number(), owner_->user, owner_->group) < 0 &&
      errno != EPERM) {
    throw_errno("set the owner of", in_quotes(path_));
  }
  if (prepare) prepare(file, path_);
  has_changed_file_ = true;
  if (size > 0) {
    // In one write, which no other appender can come between.
    void* bytes = mmap(nullptr, size, PROT_READ, MAP_SHARED, content_.number(), 0);
    if (bytes == MAP_FAILED) throw_errno("write", in_quotes(path_));
    write_all(file.number(), {static_cast<char*>(bytes), static_cast<std::size_t>(size)}, path_);
    munmap(bytes, size);
  }
  if (!append_ && before.st_size > size) {
    check(ftruncate(file.number(), size), "shorten", in_quotes(path_));
  }
  if (durably) sync_file(file);
  if (durably && !old_) sync_folder(parent_of(path_));
}

}  // namespace airlock::guest
