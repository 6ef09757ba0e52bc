#pragma once

#include "guest/agent/tools/file_access.hpp"
#include "guest/files/draft_name.hpp"

namespace airlock::guest {

/// New content for a file, which leaves the file alone until commit().
///
/// It gathers beside the file and takes its place by a rename. Where the user may write the file
/// but not make its like, or appends, it gathers in a file with no name and is then copied in.
class StagedWrite {
 public:
  using Prepare = std::function<void(const Descriptor&, const std::string&)>;

  /// Follows symbolic links. Throws if the user could not write the file.
  /// Root may give the file to an `owner`, and then also keeps its hard links together.
  StagedWrite(const std::string& path, bool append, const Account* owner = nullptr);

  void add(std::string_view bytes) { write_all(content_.number(), bytes, path_); }
  /// Unless `durably`, the caller syncs the filesystem afterwards.
  /// `prepare` gets the file that will have the content, and a path to it.
  void commit(bool durably, const Prepare& prepare = {});
  [[nodiscard]] bool has_changed_file() const { return has_changed_file_; }
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  bool begin_draft();
  void gather_apart();
  void copy_in(bool durably, const Prepare& prepare);

  std::string path_;
  bool append_;
  const Account* owner_;
  bool has_changed_file_ = false;
  std::optional<struct stat> old_;
  std::optional<files::DraftName> draft_;
  Descriptor content_;
};

}  // namespace airlock::guest
