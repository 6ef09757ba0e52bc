#pragma once

#include "actors/builds/announced_builds.hpp"
#include "actors/builds/build_queue.hpp"
#include "actors/request_context.hpp"
#include "images/dockerfile.hpp"
#include "images/template_record.hpp"
#include "images/words.hpp"

namespace airlock {

struct TemplateChanges {
  std::optional<std::string> description;
  std::optional<NetworkPolicy> network;
  std::optional<SnapshotPolicy> snapshot_policy;
};

/// What operators can do with templates and their releases. Refusals are thrown.
class TemplateRequests {
 public:
  explicit TemplateRequests(const RequestContext& context)
      : context_(context), builds_(context), announced_(context, builds_) {}

  [[nodiscard]] BuildQueue& builds() { return builds_; }
  [[nodiscard]] AnnouncedBuilds& announced_builds() { return announced_; }

  /// One for each tag, and one with no tag for a release that has none.
  [[nodiscard]] std::vector<Release> releases(const Caller& caller) const {
    return context_.services.templates.releases(caller.tenant);
  }

  /// Settles what the last server left unfinished.
  Task<void> recover();

  /// It has a release, or is a stock template, which gets one on first use.
  [[nodiscard]] bool is_usable(const std::string& name) const;

  /// The templates that users have made, with or without a release.
  [[nodiscard]] const std::map<std::string, TemplateRecord>& records() const;
  [[nodiscard]] const TemplateRecord& record(const std::string& name) const;
  Task<void> create(std::string name, TemplateChanges settings);
  Task<void> update(std::string name, TemplateChanges changes);
  Task<void> remove(std::string name);

  /// Returns the SHA-256, in hex, by which a build names it. `source` ends with an empty part.
  Task<std::string> upload(std::function<Task<std::string>()> source);

  /// Returns the name of the release's template. With `expected`, the tag must be on that release.
  Task<std::string> move_tag(std::string release, std::string tag,
                             std::optional<std::string> expected);
  /// Puts all of `tags` where the tag `source` is, and returns that release's digest.
  Task<std::string> copy_tag(std::string name, std::string source, std::vector<std::string> tags);
  /// Refused while it has a tag.
  Task<void> remove_release(std::string release);
  /// Removes all or none.
  Task<void> remove_tags(std::string name, std::vector<std::string> tags);
  Task<void> remove_tag(std::string name, std::string tag) {
    return remove_tags(std::move(name), {std::move(tag)});
  }

 private:
  [[nodiscard]] TemplateCatalog& catalog() const;
  [[nodiscard]] std::string owner_of(const std::string& release) const;

  RequestContext context_;
  BuildQueue builds_;
  AnnouncedBuilds announced_;
};

}  // namespace airlock
