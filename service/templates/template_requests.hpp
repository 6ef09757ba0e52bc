#pragma once

#include "events/template.hpp"
#include "images/build/words.hpp"
#include "images/templates.hpp"
#include "service/request_context.hpp"
#include "service/templates/announced_builds.hpp"
#include "service/templates/build_queue.hpp"

namespace airlock {

class PoolRequests;

struct TemplateChanges {
  std::optional<std::string> description;
  std::optional<NetworkPolicy> network;
  std::optional<SnapshotPolicy> snapshot_policy;
  std::optional<std::optional<bool>> takes_steps;
  std::optional<std::optional<IdlePolicy>> idle_policy;
  std::optional<bool> is_shared;
};

/// What clients can do with their tenant's templates and releases. Refusals are thrown.
class TemplateRequests {
 public:
  TemplateRequests(const RequestContext& context, PoolRequests& pools)
      : context_(context), pools_(pools), builds_(context), announced_(context, builds_) {}

  [[nodiscard]] BuildQueue& builds() { return builds_; }
  [[nodiscard]] AnnouncedBuilds& announced_builds() { return announced_; }

  /// The tenant's releases: one entry for each tag, and one for each release that has no tag.
  [[nodiscard]] std::vector<Release> releases(const Caller& caller) const;

  /// Settles what the last server left unfinished.
  Task<void> recover();

  /// Whether the template has a release, or is a stock template, which gets one on first use.
  [[nodiscard]] bool is_usable(const TemplateKey& key) const;

  /// Whether a template has the name, with or without a release.
  [[nodiscard]] bool has_name(const TemplateKey& key) const;
  /// Throws `conflict` if no template has the name, and a snapshot has.
  Task<void> require_name_usable(TemplateKey key) const;

  /// The templates that the tenant has made, with or without a release.
  [[nodiscard]] std::vector<const TemplateRecord*> records(const Caller& caller) const;
  [[nodiscard]] const TemplateRecord& record(const TemplateKey& key) const;
  /// Only an operator may pass `is_shared`, which the caller checks.
  Task<void> create(Cause cause, TemplateKey key, TemplateChanges settings);
  Task<void> update(Cause cause, TemplateKey key, TemplateChanges changes);
  Task<void> remove(Cause cause, TemplateKey key);

  /// Stores a build's input file, and returns its SHA-256 in hex. `source` ends with an empty part.
  Task<std::string> upload(const Caller& caller, std::function<Task<std::string>()> source);

  /// Returns the release's template. With `expected`, the tag must be on that release.
  Task<TemplateKey> move_tag(Caller caller, std::string release, std::string tag,
                             std::optional<std::string> expected);
  /// Puts all of `tags` where the tag `source` is, and returns that release's digest.
  Task<std::string> copy_tag(Cause cause, TemplateKey key, std::string source,
                             std::vector<std::string> tags);
  /// Removes a release. Refused while it has a tag or a warm pool.
  Task<void> remove_release(Caller caller, std::string release);
  /// Removes all or none.
  Task<void> remove_tags(Cause cause, TemplateKey key, std::vector<std::string> tags);

 private:
  [[nodiscard]] TemplateCatalog& catalog() const;
  [[nodiscard]] TemplateKey owner_of(const Caller& caller, const std::string& release) const;

  RequestContext context_;
  PoolRequests& pools_;
  BuildQueue builds_;
  AnnouncedBuilds announced_;
};

}  // namespace airlock
