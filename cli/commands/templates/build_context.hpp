#pragma once

#include "base/files.hpp"

namespace airlock::cli {

/// The patterns of a .dockerignore file.
class IgnoreRules {
 public:
  /// Throws `invalid_request` for what could not match as its writer meant.
  explicit IgnoreRules(std::string text = {});

  /// `name` is relative to the context.
  [[nodiscard]] bool excludes(const Path& name) const;
  [[nodiscard]] bool has_exceptions() const;

 private:
  struct Rule {
    std::vector<std::string> parts;
    bool is_exception = false;
  };
  std::vector<Rule> rules_;
};

/// As in Docker, from the Dockerfile's own `NAME.dockerignore`, or else the context's
/// `.dockerignore`.
IgnoreRules read_ignore_rules(const Path& context, const Path& dockerfile);

struct FolderArchive {
  File tar;  ///< It has no name.
  std::string
      key;  ///< A digest that leaves out file times, so that a fresh checkout hits the cache.
};

/// Links are kept, and not followed.
FolderArchive archive_folder(const Path& folder, const IgnoreRules& ignored);

}  // namespace airlock::cli
