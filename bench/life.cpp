#include "bench/life.hpp"

#include "base/crypto.hpp"
#include "events/ids.hpp"
#include "events/sandbox.hpp"
#include "events/session.hpp"

namespace airlock::bench {

Events one_life(Instant now) {
  const std::string id = make_id(id_prefix::sandbox, now, random_bytes);
  Events events;
  const auto add_stream = [&]<class Fact>(const std::string& stream,
                                          const std::vector<Fact>& facts) {
    std::uint64_t sequence = 0;
    for (const Fact& fact : facts)
      encode_fact(fact, events.emplace_back(Event{stream, ++sequence, id, now}));
  };
  const auto add_operation = [&](OperationKind kind) {
    std::string operation = make_id_within(id, id_prefix::operation, now, random_bytes);
    add_stream(operation, std::vector<Operation::Fact>{OperationCreated{"default", id, kind},
                                                       OperationClaimed{}, OperationCompleted{}});
    return operation;
  };
  const std::string create = add_operation(OperationKind::create_sandbox);
  const std::string remove = add_operation(OperationKind::delete_sandbox);
  add_stream(make_id_within(id, id_prefix::process, now, random_bytes),
             std::vector<Session::Fact>{SessionCreated{"default", id, {{"/bin/true"}}},
                                        SessionStarting{}, SessionStarted{},
                                        SessionExited{.output = {0, to_hex(sha256(""))}}});
  add_stream(id, std::vector<Sandbox::Fact>{
                     SandboxCreated{"default", {"seed"}}, OperationQueued{create},
                     SandboxProvisioned{}, StateReached{SandboxPhase::running},
                     OperationSettled{create}, TransitionBegan{SandboxPhase::deleting, remove},
                     OperationQueued{remove, OperationKind::delete_sandbox},
                     StateReached{SandboxPhase::deleted}, OperationSettled{remove}});
  return events;
}

}  // namespace airlock::bench
