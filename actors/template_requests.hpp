#pragma once

#include "actors/request_context.hpp"
#include "images/dockerfile.hpp"
#include "images/template_record.hpp"
#include "images/words.hpp"

namespace airlock {

class TemplateCatalog;

struct BuildRequest {
  BuildPlan plan;
  std::vector<std::string> tags;  ///< Moved to the release. None: `latest`.
  std::optional<std::string> description;
};

struct StartedBuild {
  std::string id;
  bool shared = false;  ///< The same build was under way already.
};

struct TemplateChanges {
  std::optional<std::string> description;
  std::optional<NetworkPolicy> network;
  std::optional<SnapshotPolicy> snapshot_policy;
};

/// What operators can do with templates, their builds and their releases. Refusals are thrown.
class TemplateRequests {
 public:
  explicit TemplateRequests(const RequestContext& context);

  /// One for each tag, and one with no tag for a release that has none.
  [[nodiscard]] std::vector<Release> releases() const {
    return context_.services.templates.releases();
  }

  /// Settles what the last server left unfinished.
  Task<void> recover();

  /// The templates that users have made, with or without a release.
  [[nodiscard]] const std::map<std::string, TemplateRecord>& records() const;
  [[nodiscard]] const TemplateRecord& record(const std::string& name) const;
  Task<void> create(std::string name, TemplateChanges settings);
  Task<void> update(std::string name, TemplateChanges changes);
  Task<void> remove(std::string name);

  /// Returns the SHA-256, in hex, by which a build names it. `source` ends with an empty part.
  Task<std::string> upload(std::function<Task<std::string>()> source);

  Task<StartedBuild> start_build(std::string name, BuildRequest request);
  /// Waits up to `patience` for the build to end, and returns it as it then is.
  Task<BuildRecord> build(std::string name, std::string id, Duration patience = {});
  Task<BuildRecord> cancel_build(std::string name, std::string id);
  /// Waits for more of a build's log. Empty once the build has ended and there is no more.
  Task<std::string> read_log(std::string id, std::uint64_t offset);

  /// Returns the name of the release's template. With `expected`, the tag must be on that release.
  Task<std::string> move_tag(std::string release, std::string tag,
                             std::optional<std::string> expected);
  /// Refused while it has a tag.
  Task<void> remove_release(std::string release);
  Task<void> remove_tag(std::string name, std::string tag);

 private:
  struct Job;

  [[nodiscard]] TemplateCatalog& catalog() const;
  [[nodiscard]] std::string owner_of(const std::string& release) const;
  [[nodiscard]] bool may_run(const Job& job) const;
  Task<void> carry_out(std::shared_ptr<Job> job);
  Task<void> build_and_publish(Job& job);
  Task<void> publish(const Job& job, TemplateImage image);
  Task<void> clean_up(const Job& job);

  RequestContext context_;
  Semaphore admitting_;
  Condition jobs_changed_;
  std::vector<std::shared_ptr<Job>> jobs_;  ///< Oldest first.
};

}  // namespace airlock
