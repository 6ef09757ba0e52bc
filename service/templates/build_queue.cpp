#include "service/templates/build_queue.hpp"

#include <spdlog/spdlog.h>

#include "actors/runners/cluster_seams.hpp"
#include "base/crypto.hpp"
#include "events/masking.hpp"
#include "service/access/access_records.hpp"
#include "service/internals.hpp"
#include "service/sandboxes/network_checks.hpp"
#include "service/templates/build_sandbox.hpp"
#include "service/templates/image_builder.hpp"
#include "service/templates/kept_builders.hpp"
#include "service/templates/template_rules.hpp"
#include "service/templates/template_store.hpp"

namespace airlock {
namespace {

constexpr std::string_view release_prefix = "rel_";
constexpr int builds_at_once = 2;
constexpr int builds_queued_max = 1024;  // Of one tenant.
constexpr std::size_t builds_remembered = 50;
constexpr std::size_t log_part_bytes = 64 * 1024;
constexpr std::chrono::minutes clean_up_timeout{1};
constexpr std::chrono::seconds recovery_timeout{10};

template <class Record>
auto& build_in(Record& record, const std::string& id) {
  const auto found = std::ranges::find(record.builds, id, &BuildRecord::id);
  if (found == record.builds.end()) throw Failure(Errc::not_found, "there is no build " + id);
  return *found;
}

Task<ScopeExit> hold_uploads(BlobStore& store, const BuildPlan& plan) {
  std::set<std::string> blobs{plan.origin.blob};
  for (const BuildStep& step : plan.steps) blobs.insert(step.blob);
  blobs.erase("");
  const ScopeExit held = co_await store.hold(blobs);
  for (const std::string& blob : blobs) co_await store.find(blob);
  if (plan.origin.kind == OriginKind::archive) store.spend(plan.origin.blob);
  co_return held;
}

// A release's first build stays, since its id can name the release.
void forget_old_builds(TemplateRecord& record) {
  std::set<std::string> unnamed;
  for (const ReleaseRecord& release : record.releases) unnamed.insert(release.digest);
  std::size_t younger = record.builds.size();
  std::vector<BuildRecord> kept;
  for (const BuildRecord& build : record.builds) {
    const bool is_first = unnamed.erase(build.digest.value_or("")) != 0;
    if (younger-- < builds_remembered || is_first || !build.ended()) kept.push_back(build);
  }
  record.builds = std::move(kept);
}

}  // namespace

struct BuildQueue::Job {
  std::string id;
  Cause cause;
  TemplateKey key;
  BuildRequest request;
  std::string fingerprint;  ///< Of its tenant and its plan.
  BuildLog log;
  ScopeExit uploads;
  LayerStore::Lease layers;
  asio::cancellation_signal interrupt;
  std::string stage;
  bool running = false;
  bool canceled = false;
  bool has_result = false;  ///< It can no longer be joined or canceled.
  Alarm end_of_token;

  void cancel(const Cause& by) {
    if (has_result || canceled) return;
    cause = by;
    canceled = true;
    interrupt.emit(asio::cancellation_type::terminal);
  }
};

BuildQueue::BuildQueue(const RequestContext& context)
    : context_(context),
      kept_builders_(std::make_unique<KeptBuilders>(context)),
      admitting_(context.services.runtime.io, 1),
      jobs_changed_(context.services.runtime.io) {}

TemplateCatalog& BuildQueue::catalog() const {
  return require_catalog(context_.services.templates);
}

std::string BuildQueue::own_node() const {
  const SandboxRegistry* registry = context_.services.registry;
  return registry != nullptr ? registry->node_name() : "";
}

bool BuildQueue::is_outage(const Error& error) const {
  return !own_node().empty() && error.code == Errc::service_unavailable;
}

BuildQueue::~BuildQueue() = default;

Task<void> BuildQueue::recover() {
  const auto is_cut_short = [this](const BuildRecord& build) {
    return !build.ended() && (own_node().empty() || build.node == own_node());
  };
  const auto settle = [&]() -> Task<void> {
    co_await kept_builders_->recover(recovery_timeout);
    std::vector<TemplateKey> unsettled;
    for (const auto& [key, found] : catalog().records()) {
      if (std::ranges::any_of(found.builds, is_cut_short)) unsettled.push_back(key);
    }
    for (const TemplateKey& key : unsettled) {
      co_await context_.template_store.change({}, key, [&](TemplateRecord& record) {
        for (BuildRecord& build : record.builds) {
          if (is_cut_short(build))
            build.fail("the server stopped during the build; start it again");
        }
      });
    }
  };
  // A server must start on a full disk too.
  if (const std::optional<Error> error = co_await error_from(settle())) {
    spdlog::warn("cannot settle the last server's builds: {}", error->message);
  }
}

Task<StartedBuild> BuildQueue::start(Caller caller, std::string name, BuildRequest request) {
  const TemplateKey key{caller.tenant, std::move(name)};
  request.plan.registry.is_operators = caller.tenant == default_tenant || caller.is_operator();
  const Services& services = context_.services;
  services.require_serving();
  std::ignore = catalog().record(key);
  context_.sandboxes.require_in_range(request.plan.size);
  require_grantable(services, key.tenant, {request.plan.network, request.plan.secrets});
  if (request.tags.empty()) request.tags = {"latest"};
  for (const std::string& tag : request.tags) require_tag(tag);
  co_await services.require_disk_room();
  co_await services.require_disk_share(key.tenant, DiskClaim::store);

  const ScopeExit uploads = co_await hold_uploads(catalog().blobs(key.tenant), request.plan);

  const Semaphore::Guard alone = co_await admitting_.acquire();
  const std::string fingerprint = sha256(key.tenant + '\n' + to_text(request.plan));
  for (const std::shared_ptr<Job>& job : jobs_) {
    if (!request.id && job->key == key && job->fingerprint == fingerprint &&
        job->request.tags == request.tags && job->request.description == request.description &&
        !job->canceled && !job->has_result) {
      co_return StartedBuild{job->id, true};
    }
  }
  const auto is_own = [&](const auto& job) { return job->key.tenant == key.tenant; };
  if (std::ranges::count_if(jobs_, is_own) >= builds_queued_max) {
    throw Failure(Errc::rate_limited, "too many builds are waiting; try again later");
  }
  const std::string id = request.id ? *request.id : services.new_id(build_id_prefix);
  const auto enter = [&](TemplateRecord& record) {
    forget_old_builds(record);
    record.builds.push_back({.id = id,
                             .created_at = services.runtime.clock.now(),
                             .size = request.plan.size,
                             .node = own_node()});
  };
  const std::optional<Error> error =
      co_await error_from(context_.template_store.change(caller.cause, key, enter));
  if (error && !is_outage(*error)) throw Failure(*error);
  // NOLINTNEXTLINE(modernize-make-shared): it cannot build an aggregate that does not move.
  jobs_.emplace_back(new Job{id, caller.cause, key, std::move(request), fingerprint,
                             BuildLog(services.runtime, catalog().log_of(id)), uploads,
                             catalog().new_lease(key.tenant)});
  // Even after an error, etcd may have stored the build, which then has to be ended.
  Job& added = *jobs_.back();
  added.canceled = error.has_value();
  TokenTable& tokens = services.access.tokens();
  if (const ApiToken* token = tokens.named(caller.cause.principal)) {
    if (!tokens.is_good(*token)) added.canceled = true;
    added.end_of_token = tokens.at_end_of(*token, [&added] { added.cancel({}); });
  }
  spawn(services.runtime.io, carry_out(jobs_.back()));
  if (error) throw Failure(*error);
  co_return StartedBuild{id};
}

// A plan waits for one like it, and then finds every step in the cache. Each tenant may run one
// build whatever the others do, since a build can take hours.
bool BuildQueue::may_run(const Job& job) const {
  int running = 0;
  bool tenant_runs_one = false;
  for (const std::shared_ptr<Job>& other : jobs_) {
    if (!other->running) continue;
    if (other->fingerprint == job.fingerprint) return false;
    ++running;
    tenant_runs_one = tenant_runs_one || other->key.tenant == job.key.tenant;
  }
  return running < builds_at_once || !tenant_runs_one;
}

Task<void> BuildQueue::carry_out(std::shared_ptr<Job> job) {
  std::optional<Error> error =
      co_await error_from(interruptible(job->interrupt, build_and_publish(*job)));
  job->has_result = true;
  if (error) {
    error->message = job->canceled ? "the build was canceled" : mask_passwords(error->message);
    co_await error_from(clean_up(*job));
    co_await error_from(job->log.say("Failed: " + error->message, LogLevel::error));
    co_await record_failure(*job, error->message);
  }
  job->log.close();
  job->uploads.reset();
  job->layers.reset();
  catalog().request_collection();
  std::erase(jobs_, job);
  jobs_changed_.notify();
}

Task<void> BuildQueue::record_failure(const Job& job, std::string message) {
  Clock& clock = context_.services.runtime.clock;
  const auto end_build = [&](TemplateRecord& record) {
    BuildRecord& build = build_in(record, job.id);
    if (build.ended()) return;  // A step that etcd did not answer can have published it.
    build.fail(message);
    if (!job.canceled) build.failed_stage = job.stage;
    build.ended_at = clock.now();
  };
  while (const auto error =
             co_await error_from(context_.template_store.change(job.cause, job.key, end_build))) {
    if (!is_outage(*error)) {
      co_return spdlog::warn("cannot record that {} failed: {}", job.id, error->message);
    }
    co_await clock.sleep(retry_delay);
  }
}

Task<void> BuildQueue::build_and_publish(Job& job) {
  const auto stop_if_canceled = [&] {
    if (job.canceled) throw Failure(Errc::conflict, "canceled");
  };
  stop_if_canceled();
  if (!may_run(job)) co_await job.log.say("Waiting for other builds");
  while (!may_run(job)) co_await jobs_changed_.wait();
  job.running = true;
  co_await context_.template_store.change(job.cause, job.key, [&](TemplateRecord& record) {
    build_in(record, job.id).state = BuildState::running;
  });
  const RunningBuild build{context_, catalog(),        *kept_builders_, job.key.tenant,
                           job.id,   job.request.plan, job.log,         job.layers};
  const TemplateImage image = co_await build_image(build, job.stage);
  job.stage = last_build_stage;
  co_await clean_up(job);

  // Its snapshot is kept from eviction until it is published.
  const std::string unlisted_name = "_ready_" + job.id;
  const TemplateCatalog::Hold offer = catalog().offer({job.key.tenant, unlisted_name}, image);
  if (const SnapshotPolicy policy = catalog().record(job.key).snapshot_policy; policy.ensured) {
    co_await job.log.say("Starting the template, to take its snapshot");
    const Release release =
        co_await catalog().resolve({.name = unlisted_name, .tenant = builder_tenant});
    co_await catalog().base_image(release, policy.size.over(image.size));
  }
  stop_if_canceled();
  job.has_result = true;
  co_await publish(job, image);
  co_await error_from(job.log.say("Built " + job.key.name + '@' + digest_of(image)));
}

Task<void> BuildQueue::publish(const Job& job, TemplateImage image) {
  const Services& services = context_.services;
  const ReleaseRecord made{services.new_id(release_prefix), digest_of(image), std::move(image),
                           services.runtime.clock.now()};
  co_await context_.template_store.change(job.cause, job.key, [&](TemplateRecord& record) {
    auto release = std::ranges::find(record.releases, made.digest, &ReleaseRecord::digest);
    if (release == record.releases.end()) release = record.releases.insert(release, made);
    if (release->is_damaged) *release = {release->id, made.digest, made.image, release->created_at};
    for (const std::string& tag : job.request.tags) record.tags[tag] = release->id;
    if (job.request.description) record.description = job.request.description;
    BuildRecord& build = build_in(record, job.id);
    build.state = BuildState::succeeded;
    build.digest = made.digest;
    build.error.reset();  // The other nodes may have given this one up.
    build.ended_at = made.created_at;
  });
}

Task<void> BuildQueue::clean_up(const Job& job) {
  co_await context_.services.on_pool([&] { remove_path(catalog().scratch_of(job.id)); });
  co_await BuildSandbox::delete_all(
      context_, [&](const Sandbox& sandbox) { return sandbox.spec.name == job.id; },
      clean_up_timeout);
}

Task<BuildRecord> BuildQueue::get(TemplateKey key, std::string id, Duration timeout) {
  const auto has_ended = [&] {
    return std::ranges::none_of(jobs_, [&](const auto& job) { return job->id == id; });
  };
  // The log's last line is written after the record says that the build has ended, so wait for it.
  if (build_in(catalog().record(key), id).ended()) timeout = clean_up_timeout;
  if (timeout > Duration::zero() && !has_ended()) {
    co_await context_.services.runtime.clock.finishes_within(timeout,
                                                             jobs_changed_.until(has_ended));
  }
  co_return build_in(catalog().record(key), id);
}

Task<BuildRecord> BuildQueue::cancel(Cause cause, TemplateKey key, std::string id) {
  for (const std::shared_ptr<Job>& job : jobs_) {
    if (job->id == id && job->key == key) job->cancel(cause);
  }
  return get(std::move(key), std::move(id), clean_up_timeout);
}

Task<std::string> BuildQueue::read_log(std::string id, std::uint64_t offset) {
  const auto found = std::ranges::find_if(jobs_, [&](const auto& job) { return job->id == id; });
  if (const std::shared_ptr<Job> job = found == jobs_.end() ? nullptr : *found) {
    co_await job->log.await_beyond(offset);
  }
  co_return co_await context_.services.on_pool([&] {
    const std::optional<File> file = File::open_if_present(catalog().log_of(id), O_RDONLY);
    return file && offset < file->size() ? file->read_at(offset, log_part_bytes) : std::string();
  });
}

Task<std::vector<LogLine>> BuildQueue::read_lines(std::string id, std::uint64_t first,
                                                  std::size_t limit) {
  const Path file = catalog().log_of(id);
  co_return co_await context_.services.on_pool(
      [&] { return BuildLog::read_lines(file, first, limit); });
}

Task<void> BuildQueue::clear_cache(std::string tenant) {
  co_await kept_builders_->clear(tenant);
  co_await catalog().layers().forget_cache_of(tenant);
  catalog().request_collection();
}

}  // namespace airlock
