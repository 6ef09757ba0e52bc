#include "actors/rules/arrival_rules.hpp"

#include "actors/rules/operation_rules.hpp"
#include "actors/rules/sandbox_draft.hpp"
#include "actors/rules/step_rules.hpp"
#include "actors/rules/transitions.hpp"
#include "events/ids.hpp"

namespace airlock {
namespace {

/// Whether it runs, or only the server has suspended it.
bool is_meant_to_run(const Sandbox& sandbox) {
  if (sandbox.operations.empty() || !is_system_requester(sandbox.operations.front().by))
    return is_running(sandbox) || (is_system_suspended(sandbox) && !sandbox.suspended_while_paused);
  return sandbox.origin != SandboxPhase::paused;
}

void record_loss(SandboxDraft& draft, const Arrival& arrival) {
  const Sandbox& sandbox = draft.sandbox();
  const Loss& loss = *arrival.move.loss;
  for (const std::string& snapshot : loss.snapshots) drop_image(draft, snapshot);
  if (arrival.is_whole || !sandbox.exists() || sandbox.phase == SandboxPhase::deleting) return;

  StateReached reached{SandboxPhase::failed, Reason{std::string(node_lost), "it has no disk"}};
  std::string& advice = reached.reason->message;
  if (arrival.disk) {
    draft.record(SandboxProvisioned{*arrival.disk});
    reached.state = SandboxPhase::stopped;
    advice = loss.disk_from ? "start it to go on from its last uploaded disk"
                            : "no disk had been uploaded, so a start begins with its template's";
  }
  const bool wakes =
      !arrival.incarnation.empty() && sandbox.spec.wakes_after_loss && is_meant_to_run(sandbox);
  if (!arrival.incarnation.empty()) {
    draft.record(IncarnationBegan{.incarnation = arrival.incarnation, .is_recovered = true});
    reached.state = SandboxPhase::suspended;
    advice = "wake it to go on from its last uploaded memory, which may repeat what it did since";
  }
  advice.insert(0, "the node " + loss.node + " was lost; ");
  const Reason reason = *reached.reason;
  // With this reason it is revived, as after any other move.
  if (wakes) reached.reason = {name_of(Requester::move), "it has moved from a node that was lost"};
  draft.record(reached);
  draft.settle_all(OperationFailed{failure_from(reason).error()});
}

}  // namespace

void FoldedChain::add(const Event& event) {
  sequences[event.stream] = event.sequence;
  if (event.stream.starts_with(id_prefix::sandbox)) {
    fold(sandbox, event);
  } else if (event.stream.starts_with(id_prefix::operation)) {
    fold(operations[event.stream], event);
  } else if (is_session_id(event.stream)) {
    fold(sessions[event.stream], event);
  }
}

Events events_of_arrival(FoldedChain chain, const Arrival& arrival, Instant now) {
  SandboxDraft draft(chain.sandbox, now);
  draft.record(arrival.move);
  if (arrival.move.loss) record_loss(draft, arrival);
  const Decision<Sandbox> decision = std::move(draft).finish();

  Events events;
  const auto append = [&](const std::string& stream, const auto& fact) {
    Event& event =
        events.emplace_back(Event{stream, chain.sequences[stream] + 1, chain.sandbox.id, now});
    encode_fact(fact, event);
    chain.add(event);
  };
  for (const Sandbox::Fact& fact : decision.facts) append(chain.sandbox.id, fact);
  for (const auto& [id, commands] : decision.delegations) {
    for (const OperationCommand& command : std::get<std::vector<OperationCommand>>(commands)) {
      Result<Decision<Operation>> decided = decide(chain.operations[id], command, now);
      for (const Operation::Fact& fact : decided.value().facts) append(id, fact);
    }
  }
  return events;
}

}  // namespace airlock
