#include "service/sandboxes/step_requests.hpp"

#include "actors/rules/step_rules.hpp"
#include "service/internals.hpp"

namespace airlock {

StepReport StepRequests::report_on(const Sandbox& sandbox, std::uint64_t number) const {
  const Step* step = sandbox.steps.numbered(number);
  if (step == nullptr) throw Failure(no_such_step(sandbox, number));
  StepReport report{*step, sandbox.steps.current == number};
  for (const StepCause& cause : step->causes.last) {
    if (cause.trigger != StepTrigger::command) continue;
    auto session = context_.services.views.find<Session>(cause.subject);
    if (session.exists()) report.commands.emplace(cause.subject, std::move(session));
  }
  return report;
}

Task<Page<StepReport>> StepRequests::list(Caller caller, std::string sandbox,
                                          PageRequest page) const {
  const Sandbox state = co_await context_.sandboxes.with_steps_taken(caller, sandbox);
  co_return co_await context_.services.on_pool([&] {
    Page<StepReport> found;
    const std::uint64_t first = page.after.empty() ? 0 : std::stoull(page.after);
    for (const Step& step : state.steps.kept) {
      if (step.number < first) continue;
      if (found.items.size() == page.limit) {
        found.next = std::to_string(step.number);
        break;
      }
      found.items.push_back(report_on(state, step.number));
    }
    return found;
  });
}

Task<StepReport> StepRequests::get(Caller caller, std::string sandbox, std::uint64_t number) const {
  const Sandbox state = co_await context_.sandboxes.with_steps_taken(caller, sandbox);
  co_return co_await context_.services.on_pool([&] { return report_on(state, number); });
}

Task<StepReport> StepRequests::pin(Caller caller, std::string sandbox, StepPinned pin) const {
  co_await context_.sandboxes.with_steps_taken(caller, sandbox);
  const Services& services = context_.services;
  services.require_serving();
  const Sandbox state = co_await services.entities.submit(sandbox, pin, caller.cause);
  co_return co_await services.on_pool([&] { return report_on(state, pin.step); });
}

Task<void> StepRequests::remove(Caller caller, std::string sandbox, std::uint64_t number) const {
  const StepReport found = co_await get(caller, sandbox, number);
  co_await context_.snapshots.remove(caller, sandbox, found.step.snapshot);
}

Task<void> StepRequests::end_code_cell(Cause cause, std::string sandbox) const {
  co_await context_.services.entities.submit(sandbox, StepCause{StepTrigger::code_cell}, cause);
}

}  // namespace airlock
