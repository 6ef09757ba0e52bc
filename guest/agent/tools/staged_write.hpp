#pragma once

#include "guest/agent/tools/file_access.hpp"
#include "guest/files/draft_name.hpp"

namespace airlock::guest {

/// New content for a file, which leaves the file alone until commit().
///
/// The content is staged beside the file and renamed over it. For an append, or if the user may
/// write the file but not recreate it, it is staged in an unnamed file and then copied in.
class StagedWrite {
 public:
  using Prepare = std::function<void(const Descriptor&, const std::string&)>;

  /// Follows symbolic links. Throws if the user could not write the file.
  /// Root may give the file to an `owner`, and then also keeps its hard links together.
  StagedWrite(const std::string& path, bool append, const Account* owner = nullptr);

  /// Refuses to replace a file, now and in commit().
  void require_new();
  void add(std::string_view bytes) { write_all(content_.number(), bytes, path_); }
  /// Puts the content in place. Unless `durably`, the caller must sync the filesystem afterwards.
  /// `prepare` is first given the file that will have the content, and a path to it.
  void commit(bool durably, const Prepare& prepare = {});
  [[nodiscard]] bool has_changed_file() const { return has_changed_file_; }
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  bool begin_draft();
  void stage_in_tmp();
  void copy_in(bool durably, const Prepare& prepare);

  std::string path_;
  bool append_;
  const Account* owner_;
  bool has_changed_file_ = false;
  bool replaces_ = true;
  std::optional<struct stat> old_;
  std::optional<files::DraftName> draft_;
  Descriptor content_;
};

}  // namespace airlock::guest
