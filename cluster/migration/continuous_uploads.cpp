#include "cluster/migration/continuous_uploads.hpp"

#include <spdlog/spdlog.h>

#include "actors/rules/transitions.hpp"
#include "events/sandbox_status.hpp"

namespace airlock::cluster {
namespace {

constexpr int point_lanes = 8;
constexpr std::chrono::seconds point_look_interval{1};
// Each try stops the guest for a moment, so an outage of the store must not cause many.
constexpr Duration point_retry_delay_max = std::chrono::seconds(15);
constexpr Duration transition_poll_interval{200};
// A wake or a start passes through one phase.
constexpr std::uint64_t phases_to_run = 2;

}  // namespace

ContinuousUploads::ContinuousUploads(Context& context, const Ledger& ledger, Shipper& shipper)
    : context_(context),
      ledger_(ledger),
      shipper_(shipper),
      lanes_(context.services.runtime.io, point_lanes),
      turns_(context.services.runtime.io) {}

void ContinuousUploads::start() {
  context_.repeat("looking for work to upload", point_look_interval, [this] { return look(); });
}

bool ContinuousUploads::is_possible() const {
  return context_.format >= cluster_format::recovery_points;
}

ContinuousUploads::Tracked& ContinuousUploads::track(const std::string& sandbox) {
  const Instant due_at = context_.clock.now() + context_.settings.upload_interval;
  return tracked_.try_emplace(sandbox, Tracked{due_at}).first->second;
}

Task<void> ContinuousUploads::look() {
  const Instant now = context_.clock.now();
  const Duration interval = context_.settings.upload_interval;
  std::map<std::string, std::uint64_t> seen = context_.chain_transfer.sandboxes_with_vm();
  // One that is suspended too briefly to be uploaded must not begin a new interval.
  std::erase_if(tracked_, [&](const auto& entry) {
    return !seen.contains(entry.first) && entry.second.rounds == 0 && entry.second.due_at <= now;
  });
  const bool uploads =
      interval > Duration::zero() && is_possible() && !context_.services.is_draining();
  for (const auto& [id, step] : seen) {
    Tracked& tracked = track(id);
    if (looked_at_ && !last_seen_.contains(id)) tracked.rest = {*looked_at_, step};
    tracked.due_at = std::min(tracked.due_at, now + interval);  // The clock may have been set back.
    if (!uploads || tracked.rounds > 0 || now < tracked.due_at) continue;
    tracked.due_at = now + interval;
    spawn(context_.services.runtime.io, run_round(id));
  }
  last_seen_ = std::move(seen);
  looked_at_ = now;
  co_return;
}

Task<void> ContinuousUploads::run_round(std::string sandbox) {
  const std::optional<Error> error = co_await error_from(catch_up(sandbox));
  if (!error) co_return;
  const Duration delay = *error == in_transition() ? Duration::zero() : point_retry_delay_max;
  Tracked& tracked = track(sandbox);
  tracked.due_at = std::min(tracked.due_at, context_.clock.now() + delay);
}

SharedGuard<ContinuousUploads> ContinuousUploads::hold(const std::string& sandbox) {
  Tracked& tracked = track(sandbox);
  ++tracked.rounds;
  return SharedGuard<ContinuousUploads>([&tracked] { --tracked.rounds; });
}

Task<void> ContinuousUploads::catch_up(std::string sandbox, bool forces) {
  const auto held = hold(sandbox);
  Tracked& tracked = track(sandbox);
  const KeyedMutex::Lock turn = co_await turns_.lock(sandbox);
  const Path image = context_.services.data.scratch() / (sandbox + ".point");
  const std::optional<Error> error = co_await error_from(copy_and_ship(sandbox, tracked, forces));
  co_await error_from(context_.services.vmm.remove(image));  // Else the next round does.
  if (!error) {
    tracked.trouble.reset();
    co_return;
  }
  if (*error != in_transition() && std::exchange(tracked.trouble, error) != error)
    spdlog::warn("{} is not uploaded as it runs: {}", sandbox, error->message);
  throw Failure(*error);
}

Task<void> ContinuousUploads::copy_and_ship(std::string sandbox, Tracked& tracked, bool forces) {
  const NodeServices& services = context_.services;
  const Semaphore::Guard lane =
      co_await lanes_.acquire((co_await services.read<Sandbox>(sandbox)).tenant);
  Instant began_at = context_.clock.now();
  std::optional<Shipper::RecoveryPoint> point;
  if (forces || !tracked.is_uploaded ||
      co_await context_.chain_transfer.has_changed_since_copy(sandbox)) {
    co_await shipper_.ship_history(sandbox);  // If the store is down, the guest is left alone.
    const Path image = services.data.scratch() / (sandbox + ".point");
    co_await services.vmm.remove(image);
    began_at = context_.clock.now();
    const std::uint64_t link = co_await context_.chain_transfer.links_of(sandbox);
    tracked.is_uploaded = false;
    const Sandbox copied = co_await context_.chain_transfer.copy(sandbox, image);
    point = {image, {copied.step, began_at, *copied.provision, {}, link}};
  }
  co_await shipper_.ship_present(sandbox, std::move(point));
  tracked.is_uploaded = true;
  tracked.safe_at = began_at;
}

Task<void> ContinuousUploads::upload(std::string sandbox, bool steps_only) {
  if (!is_possible()) {
    throw Failure(Errc::failed_precondition,
                  "an upload on request needs all nodes upgraded from Airlock 0.1.0");
  }
  for (;; co_await context_.clock.sleep(transition_poll_interval)) {
    const auto before = co_await context_.services.read<Sandbox>(sandbox);
    if (before.phase == SandboxPhase::absent)
      throw Failure(Errc::service_unavailable, sandbox + " has moved; try again");
    if (!before.exists()) throw Failure(no_such_sandbox(sandbox));
    const bool copies = holds_machine(before) && !steps_only;
    const std::optional<Error> error = co_await error_from(
        copies ? catch_up(sandbox, is_running(before)) : shipper_.ship_present(sandbox, {}));
    if (error && *error != in_transition()) throw Failure(*error);
    if (error) continue;
    const Manifest uploaded = (co_await ledger_.read(sandbox)).manifest;
    // A sandbox that has just left has no manifest here.
    if (uploaded.links == 0) continue;
    if (copies || steps_only || (is_at_rest(before) && uploaded.has_files_of(before))) co_return;
  }
}

Task<UploadStatus> ContinuousUploads::status_of(std::string sandbox) {
  const Instant now = context_.clock.now();
  const auto found = tracked_.find(sandbox);
  const Tracked tracked = found != tracked_.end() ? found->second : Tracked{};
  const bool is_unchanged = tracked.is_uploaded &&
                            !co_await context_.chain_transfer.has_changed_since_copy(sandbox) &&
                            track(sandbox).is_uploaded && track(sandbox).safe_at == tracked.safe_at;
  const Manifest uploaded = (co_await ledger_.read(sandbox)).manifest;
  const auto state = co_await context_.services.read<Sandbox>(sandbox);

  UploadStatus status{.links = co_await context_.chain_transfer.links_of(sandbox),
                      .uploaded_links = uploaded.links,
                      .safe_at = tracked.safe_at};
  if (const std::optional<UploadedFolder>& folder = uploaded.folder) {
    status.safe_at = std::max(status.safe_at, std::optional(folder->since));
    if (tracked.rest && folder->link == 0 && folder->step + phases_to_run == tracked.rest->second)
      status.safe_at = std::max(*status.safe_at, tracked.rest->first);
  }
  if (is_unchanged || uploaded.has_folder_of(state)) status.safe_at = now;
  status.lag_ms = std::max(now - status.safe_at.value_or(state.created_at), Duration{}).count();
  for (const airlock::Step& step : state.steps.kept) {
    if (uploaded.snapshots.contains(step.snapshot)) status.safe_step = step.number;
  }
  std::optional<Error> trouble = shipper_.trouble_of(sandbox);
  if (!trouble && holds_machine(state)) trouble = tracked.trouble;
  if (trouble) status.trouble = trouble->message;
  co_return status;
}

std::optional<Error> ContinuousUploads::trouble() const {
  for (const auto& [id, tracked] : tracked_) {
    if (tracked.trouble && last_seen_.contains(id))
      return Error{tracked.trouble->code, id + ": " + tracked.trouble->message};
  }
  return std::nullopt;
}

}  // namespace airlock::cluster
