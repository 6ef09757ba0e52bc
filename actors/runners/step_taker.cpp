#include "actors/runners/step_taker.hpp"

#include <spdlog/spdlog.h>

#include "actors/rules/share_rules.hpp"
#include "actors/rules/step_rules.hpp"
#include "actors/runners/capacity/disk_accounts.hpp"

namespace airlock {
namespace {

constexpr int steps_shed_for_each_taken = 3;

/// The processes of the commands that have ended these steps, unless more of their output may come.
std::vector<std::string> ended_processes(const Views& views, const std::vector<StepDue>& steps) {
  std::vector<std::string> processes;
  for (const StepDue& due : steps) {
    if (due.cause.trigger != StepTrigger::command) continue;
    if (!views.find<Session>(due.cause.subject).late_session)
      processes.push_back(due.cause.subject);
  }
  return processes;
}

}  // namespace

StepTaker::StepTaker(const Services& services, const Sandbox& sandbox, SandboxMachine& machine)
    : services_(services),
      sandbox_(sandbox),
      machine_(machine),
      draft_(services.data.scratch() / (sandbox.id + ".step")),
      interval_began_(services.runtime.clock.now()),
      updated_(services.runtime.io) {}

bool StepTaker::holds_work_back() const {
  return !sandbox_.steps.due.empty() && sandbox_.steps.due.back().snapshot != copied_;
}

Identity StepTaker::identity() const { return identity_of(sandbox_.id, sandbox_.incarnation); }

Path StepTaker::image_of(const Step& step) const {
  return services_.data.snapshots() / step.snapshot;
}

Task<void> StepTaker::run() {
  static constexpr bool never = false;
  return serve(never);
}

Task<void> StepTaker::run_beside(Task<void> task) {
  bool is_done = false;
  const auto lead = [&]() -> Task<void> {
    co_await std::move(task);
    is_done = true;
    updated_.notify();
  };
  co_await both(lead(), serve(is_done));
}

Task<void> StepTaker::serve(const bool& is_done) {
  while (!is_done) {
    const bool takes_one = !sandbox_.steps.due.empty();
    if (takes_one) co_await take_due_step();
    if (const std::optional<Error> error = co_await error_from(thin(takes_one))) {
      spdlog::debug("the steps of {} will be thinned later: {}", sandbox_.id, error->message);
    }
    if (sandbox_.steps.due.empty() && !is_done) co_await rest();
  }
}

// Waits for a change, or makes the next periodic step due.
Task<void> StepTaker::rest() {
  Clock& clock = services_.runtime.clock;
  const Duration interval(sandbox_.spec.steps.interval_ms);
  if (interval == Duration::zero()) co_return co_await updated_.wait();
  interval_began_ = std::min(interval_began_, clock.now());  // The clock may have been set back.
  if (const Duration left = interval_began_ + interval - clock.now(); left > Duration::zero()) {
    const Alarm alarm = clock.after(left, [this] { updated_.notify(); });
    co_return co_await updated_.wait();
  }
  interval_began_ = clock.now();
  const auto ask_unless_unchanged = [&]() -> Task<void> {
    const Step* current = sandbox_.steps.numbered(sandbox_.steps.current);
    if (current != nullptr && current->is_periodic) {
      const Semaphore::Guard turn = co_await machine_.take_turn();
      if (co_await is_at_current_step()) co_return;
    }
    co_await services_.entities.submit(sandbox_.id, StepCause{StepTrigger::interval}, {});
  };
  const std::optional<Error> error = co_await error_from(ask_unless_unchanged());
  if (error && is_death(*error)) throw Failure(*error);
}

Task<void> StepTaker::take_due_step() {
  ReportStep report{sandbox_.steps.due.back().snapshot};
  bool may_be_recorded = false;
  const auto take = [&]() -> Task<void> {
    if (const std::optional<Error> error = co_await error_from(store_due_step(report))) {
      if (is_death(*error)) throw Failure(*error);
      report.skipped = reason_from(*error, name_of(error->code));
    }
    co_await send(report, may_be_recorded);
  };
  // What this leaves, the next start of the server sweeps.
  const auto clear_up = [&]() -> Task<void> {
    if (may_be_recorded) co_return;
    copied_.clear();  // The step may be taken again, and work must wait for that.
    co_await error_from(services_.vmm.remove(draft_));
    co_await error_from(services_.vmm.remove(services_.data.snapshots() / report.snapshot));
  };
  co_await finally(take(), clear_up());
}

Task<void> StepTaker::store_due_step(ReportStep& report) {
  co_await services_.require_disk_share(sandbox_.tenant, DiskClaim::store);
  co_await services_.vmm.remove(draft_);
  const Semaphore::Guard turn = co_await machine_.take_turn();
  const std::vector<StepDue> due = sandbox_.steps.due;
  if (due.empty()) throw Failure(Errc::conflict, "the guest has ended");
  report.snapshot = due.back().snapshot;

  const protocol::StepMark earlier = co_await mark(
      {report.snapshot,
       co_await services_.on_pool([&] { return ended_processes(services_.views, due); })});
  if (earlier.snapshot == report.snapshot && earlier.got_work) {
    throw failure_from({"interrupted", "it was interrupted, and the guest has gone on since"});
  }
  const Step* current = sandbox_.steps.numbered(sandbox_.steps.current);
  if (sandbox_.spec.is_recorded && current != nullptr && current->snapshot == earlier.snapshot)
    report.paths_changed = earlier.paths_changed;
  report.next_entry = std::min<std::uint64_t>(earlier.next_entry, UINT32_MAX);
  const bool is_periodic = std::ranges::any_of(
      due, [](const StepDue& one) { return one.cause.trigger == StepTrigger::interval; });
  report.stored = co_await machine_.capture_step(draft_, identity(), is_periodic,
                                                 [&] { copied_ = report.snapshot; });
  co_await file_draft(report.snapshot, report.stored);
  if (is_periodic) interval_began_ = services_.runtime.clock.now();
}

Task<void> StepTaker::file_draft(std::string snapshot, StoredBytes bytes) {
  const Path image = services_.data.snapshots() / snapshot;
  if (services_.disk != nullptr) services_.disk->add(sandbox_.tenant, bytes.own);
  co_await services_.vmm.remove(image);
  co_await services_.vmm.move(draft_, image);
}

// The image is stored, so only the report is tried again.
Task<void> StepTaker::send(ReportStep report, bool& may_be_recorded) {
  const auto submit = [&]() -> Task<void> {
    may_be_recorded = !report.skipped;
    const Sandbox after = co_await services_.entities.submit(sandbox_.id, report, {});
    may_be_recorded = after.has_image(report.snapshot);
  };
  while (co_await error_from(submit())) co_await services_.runtime.clock.sleep(retry_delay);
  if (report.skipped)
    spdlog::warn("{} has skipped a step: {}", sandbox_.id, report.skipped->message);
}

Task<protocol::StepMark> StepTaker::mark(protocol::MarkStep request) {
  protocol::StepMark earlier;
  const auto ask = [&]() -> Task<void> {
    const std::shared_ptr<Guest> guest = machine_.guest();
    if (!guest) throw Failure(Errc::link_lost, "the link to the guest was cut");
    try {
      earlier = (co_await guest->call(request)).get<protocol::StepMark>();
    } catch (const Failure& failure) {
      if (failure.code() != Errc::failed_precondition) throw;  // 0.1.0 keeps no mark.
    }
  };
  co_await machine_.run(identity());
  if (const auto error = co_await ask_patiently(services_, sandbox_.id, "begin a step", ask())) {
    throw Failure(Errc::operation_failed, "the guest did not begin a step: " + error->message);
  }
  co_return earlier;
}

Task<bool> StepTaker::is_at_current_step() {
  const protocol::StepMark latest = co_await mark({});
  const Step* current = sandbox_.steps.numbered(sandbox_.steps.current);
  co_return current != nullptr&& latest.is_still_at(current->snapshot);
}

Task<std::optional<StoredBytes>> StepTaker::keep_present(Sandbox sandbox, std::string snapshot) {
  const bool runs = sandbox.origin == SandboxPhase::running;
  if (runs && co_await is_at_current_step()) co_return std::nullopt;
  co_await services_.require_disk_share(sandbox.tenant, DiskClaim::store);
  co_await services_.vmm.remove(draft_);
  StoredBytes bytes;
  const auto store = [&]() -> Task<void> {
    if (runs) {
      co_await mark({snapshot});
      bytes = co_await machine_.capture_and_stay(draft_, identity());
    } else {
      bytes = co_await machine_.capture(
          draft_, has_lost_memory(sandbox) ? CapturePurpose::disk : CapturePurpose::snapshot, {});
    }
    co_await file_draft(snapshot, bytes);
  };
  co_await finally(store(), services_.vmm.remove(draft_));
  co_return bytes;
}

Task<void> StepTaker::thin(bool has_added) {
  // A few at a time, since the count of the disk lags, and would have all go.
  for (int left = has_added ? steps_shed_for_each_taken : 0; left > 0; --left) {
    if (services_.disk == nullptr || !co_await services_.disk->is_nearly_out(sandbox_.tenant))
      break;
    if (const Step* step = step_to_thin(sandbox_, true)) co_await drop(*step, true);
  }
  while (step_to_thin(sandbox_) != nullptr && co_await is_over_budget()) {
    if (const Step* step = step_to_thin(sandbox_)) co_await drop(*step, false);
  }
}

// What the current step has beyond the first is not counted, since no thinning could free it.
Task<bool> StepTaker::is_over_budget() {
  const Steps& steps = sandbox_.steps;
  std::int64_t count = 0;
  std::int64_t excess_bytes = -sandbox_.spec.steps.mib_max * bytes_per_mib;
  for (const Step& step : steps.kept) {
    if (step.pinned) continue;
    ++count;
    if (&step != &steps.kept.front()) excess_bytes += step.bytes.own;
  }
  if (count > sandbox_.spec.steps.count_max) co_return true;
  const Step* current = steps.numbered(steps.current);
  if (excess_bytes <= 0 || current == nullptr) co_return false;
  co_return excess_bytes >
      co_await services_.vmm.bytes_beyond(image_of(*current), image_of(steps.kept.front()));
}

Task<void> StepTaker::drop(Step step, bool is_short_of_disk) {
  ThinStep request{.step = step.number, .is_short_of_disk = is_short_of_disk};
  if (const Step* found = sandbox_.steps.numbered(step.parent)) {
    const Path parent = image_of(*found);
    const auto measure = [&](const Step& heir) -> Task<void> {
      const std::int64_t bytes = co_await services_.vmm.bytes_beyond(image_of(heir), parent);
      request.heirs[heir.number] = bytes;
    };
    for (const Step& heir : std::vector(sandbox_.steps.kept)) {
      // An image that cannot be read must not keep all others from being thinned.
      if (heir.parent == step.number) co_await error_from(measure(heir));
    }
  }
  bool is_dropped = false;
  const auto submit = [&]() -> Task<void> {
    is_dropped =
        !(co_await services_.entities.submit(sandbox_.id, request, {})).has_image(step.snapshot);
  };
  const auto remove = [&]() -> Task<void> {
    if (!is_dropped) co_return;
    co_await services_.vmm.remove(image_of(step));
    if (services_.disk != nullptr) services_.disk->note_change();
  };
  co_await finally(submit(), remove());
}

}  // namespace airlock
