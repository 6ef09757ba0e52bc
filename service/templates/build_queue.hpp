#pragma once

#include "events/template.hpp"
#include "images/build/build_plan.hpp"
#include "service/request_context.hpp"
#include "service/templates/build_log.hpp"

namespace airlock {

class KeptBuilders;

class TemplateCatalog;

struct BuildRequest {
  BuildPlan plan;
  std::vector<std::string> tags;  ///< Moved to the release. None: `latest`.
  std::optional<std::string> description;
  std::optional<std::string> id;  ///< If the client knows it already. Then it joins no other build.
};

struct StartedBuild {
  std::string id;
  bool shared = false;  ///< The same build was under way already.
};

/// Runs builds, a few at a time, and publishes what they give. Refusals are thrown.
class BuildQueue {
 public:
  explicit BuildQueue(const RequestContext& context);
  ~BuildQueue();

  /// Settles the builds that the previous server left unfinished.
  Task<void> recover();

  Task<StartedBuild> start(Caller caller, std::string name, BuildRequest request);
  /// Waits up to `timeout` for the build to end, and returns it as it then is.
  /// If it has ended, its log is whole.
  Task<BuildRecord> get(TemplateKey key, std::string id, Duration timeout = {});
  Task<BuildRecord> cancel(Cause cause, TemplateKey key, std::string id);
  /// Gives up the steps that BuildKit has cached for the tenant.
  Task<void> clear_cache(std::string tenant);

  /// For a build that `get` has found: waits for more of its log. Empty once the build has ended
  /// and there is no more.
  Task<std::string> read_log(std::string id, std::uint64_t offset);
  /// Returns the lines that the build's log has now, without waiting for more.
  Task<std::vector<LogLine>> read_lines(std::string id, std::uint64_t first, std::size_t limit);

 private:
  struct Job;

  [[nodiscard]] TemplateCatalog& catalog() const;
  [[nodiscard]] std::string own_node() const;
  /// Whether the error comes from an outage of etcd or S3.
  [[nodiscard]] bool is_outage(const Error& error) const;
  Task<void> record_failure(const Job& job, std::string message);
  [[nodiscard]] bool may_run(const Job& job) const;
  Task<void> carry_out(std::shared_ptr<Job> job);
  Task<void> build_and_publish(Job& job);
  Task<void> publish(const Job& job, TemplateImage image);
  Task<void> clean_up(const Job& job);

  RequestContext context_;
  std::unique_ptr<KeptBuilders> kept_builders_;
  Semaphore admitting_;
  Condition jobs_changed_;
  std::vector<std::shared_ptr<Job>> jobs_;  ///< Oldest first.
};

}  // namespace airlock
