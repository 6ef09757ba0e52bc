#pragma once

#include "events/support/files.hpp"

namespace airlock::cli {

/// The patterns of a .dockerignore file.
class IgnoreRules {
 public:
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

/// A tar archive of the folder, in a file with no name. Links are kept, and not followed.
File archive_folder(const Path& folder, const IgnoreRules& ignored);

}  // namespace airlock::cli
