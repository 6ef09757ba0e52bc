#include "tests/simulation/checks.hpp"

#include "events/log/output_reader.hpp"
#include "events/reason_codes.hpp"
#include "projections/projector.hpp"

namespace airlock::simulation {
namespace {

constexpr std::string_view nothing_lost = "nothing acknowledged is lost";

bool is_whole_image(const Folder& folder) {
  return folder.disk && folder.image && folder.image->disk_generation == folder.disk->generation;
}

void check_answer(World& world, const Front& front, const GuestHistory& history,
                  const std::string& made, const Answer& answer) {
  const Views& views = *front.views_of(answer.sandbox);
  if (!made.starts_with(id_prefix::operation)) {
    const auto session = views.find<Session>(made);
    return world.require(session.exists() && session.output.length >= answer.output_seen,
                         nothing_lost, made);
  }
  const auto operation = views.find<Operation>(made);
  world.require(operation.exists() && operation.phase == answer.outcome.value_or(operation.phase),
                nothing_lost, made);
  for (const std::string& id : operation.made) {
    world.require(history.files_by_snapshot.contains(id) || front.views_of(id) != nullptr,
                  nothing_lost, id);
  }
}

}  // namespace

void check_answers(World& world, const Front& front, const GuestHistory& history,
                   const std::deque<Request>& requests) {
  for (const Request& request : requests) {
    int lasting = 0;
    for (const auto& [made, answer] : request.answers) {
      const Views* views = front.views_of(answer.sandbox);
      world.require(views != nullptr, nothing_lost, answer.sandbox);
      if (views == nullptr || views->find<Sandbox>(answer.sandbox).loss) continue;
      world.require(++lasting == 1, "a key has one answer", request.key);
      check_answer(world, front, history, made, answer);
    }
  }
}

void Checks::sandbox_at_rest(const Sandbox& sandbox) const {
  const std::string subject = sandbox.id + " is " + name_of(sandbox.phase);
  const Folder folder = host.look_at(data.sandboxes() / sandbox.id);
  world.require(is_settled(sandbox.phase) && sandbox.operations.empty(), "no sandbox is stuck",
                subject);
  if (holds_machine(sandbox)) {
    world.require(folder.vm && folder.vm->running == (sandbox.phase == SandboxPhase::running),
                  "a VM is as the log says", subject);
  }
  world.require(!sandbox.provision || folder.disk, "a sandbox keeps its disk", subject);
  world.require(sandbox.phase != SandboxPhase::suspended || is_whole_image(folder),
                "a suspended sandbox can wake", subject);
  world.require(sandbox.phase != SandboxPhase::running || sandbox.steps.due.empty(),
                "no step is stuck", subject);
  for (const Step& step : sandbox.steps.kept) {
    world.require(is_whole_image(host.look_at(data.snapshots() / step.snapshot)),
                  "a step can be restored", step.snapshot);
  }
  world.require(!idle_action_due(sandbox, world.now()), "idle policies are applied", subject);
}

void Checks::at_rest() const {
  for (const std::string& id : views.live_sandbox_ids()) sandbox_at_rest(views.find<Sandbox>(id));
  for (const auto& [path, folder] : host.folders) {
    if (!folder.vm) continue;
    const auto sandbox = views.find<Sandbox>(path.filename());
    if (sandbox.phase == SandboxPhase::absent && exists(data.pool() / path.filename())) continue;
    // A failed clean-up of a scratch folder is left to the next start.
    if (path.parent_path() == data.scratch()) continue;
    world.require(holds_machine(sandbox), "no VM is leaked", path.native());
  }
  for (const Snapshot& snapshot : views.snapshots(tenant, {.limit = SIZE_MAX}).items) {
    world.require(is_whole_image(host.look_at(data.snapshots() / snapshot.id)),
                  "a snapshot can be restored", snapshot.id);
  }
  for (const std::string& id : views.live_session_ids()) {
    const auto live = views.find<Session>(id);
    const auto owner = views.find<Sandbox>(live.sandbox);
    const bool asleep =
        owner.phase == SandboxPhase::paused || owner.phase == SandboxPhase::suspended;
    world.require(asleep && owner.incarnation == live.incarnation, "no command is stuck", id);
  }
}

void Checks::nothing_is_left() const {
  for (const std::string& id : views.live_sandbox_ids()) world.require(false, "delete works", id);
  for (const auto& [path, folder] : host.folders) {
    const bool is_set_aside = path.native().starts_with(data.cluster().native());
    world.require(path.parent_path() == data.images() || is_set_aside, "no folder is leaked",
                  path.native());
  }
  world.require(list_folder(data.secrets()).empty(), "no secret is leaked", "some are left");
}

void Checks::session(const Session& session) const {
  if (!session.end) return;
  const std::uint64_t from = session.inheritance ? session.inheritance->offset : 0;
  const std::uint64_t to = from + session.output.length;
  std::string stored;
  for (OutputReader reader(data.output(session.sandbox, session.id), 0);
       reader.offset() < session.output.length;) {
    for (const auto& one : reader.read(session.output.length).chunks) stored += one.chunk.bytes;
  }
  const bool finished = session.end->status == ExitStatus::exited;
  const std::uint64_t length = std::stoull(session.command.argv[0]);
  const std::uint64_t late = late_length_after(length);
  const std::uint64_t due = session.is_late() ? length + late : std::max(from, length);
  if (finished && late > 0 && !session.is_late()) {
    const auto next = views.find<Session>(session.late_session.value_or(session.id));
    world.require(next.is_late() && next.inheritance->offset == to, "late output is followed",
                  session.id);
  }
  world.require(stored == printed_by(session.name_in_guest(), from, to) && (!finished || to == due),
                "output is exact", session.id);
  world.require(finished || session.end->reason.value_or(Reason{}).code != "process_lost",
                "an incarnation keeps its processes", session.id);
}

void Checks::fork(const Operation& operation) const {
  if (operation.kind != OperationKind::fork_sandbox) return;
  std::set<std::string> moments;
  for (const std::string& child : operation.made) {
    if (const auto found = host.history.files_at_birth.find(child);
        found != host.history.files_at_birth.end()) {
      moments.insert(found->second);
    }
  }
  world.require(moments.size() <= 1, "a fork's children are of one moment", operation.id);
}

void Checks::files_and_deaths(const Events& events) const {
  Sandbox sandbox;
  std::optional<std::string> files;
  bool is_cleaned_up = false;
  for (const Event& event : events) {
    const bool was_made = sandbox.provision.has_value();
    const std::string incarnation = sandbox.incarnation;
    fold(sandbox, event);
    if (event.type == OperationQueued::type && !event.data.at("cleanup").get<std::string>().empty())
      is_cleaned_up = true;
    if (was_made && event.type == StateReached::type && sandbox.reason) {
      const std::optional<Death> death = code_in<Death>(*sandbox.reason);
      const bool died = death == Death::vm_lost || death == Death::vmm_exited;
      world.require(!died || host.history.killed.contains(sandbox.id), "the server loses no VM",
                    sandbox.id);
    }
    if (event.type == SandboxMoved::type && event.data.get<SandboxMoved>().loss) files.reset();
    if (sandbox.incarnation == incarnation) continue;
    const Json source = sandbox.step == 0 ? Json(sandbox.ancestry) : event.data;
    if (source.contains("snapshot") && source.at("snapshot").is_string()) {
      files = host.history.files_by_snapshot.at(source.at("snapshot"));
    }
    const auto seen = host.history.files_by_incarnation.find(sandbox.incarnation);
    if (seen == host.history.files_by_incarnation.end()) continue;
    world.require(!files || files == seen->second.first, "a new incarnation has the right files",
                  sandbox.id);
    files = seen->second.latest;
  }
  const bool lingers = sandbox.phase == SandboxPhase::failed && !sandbox.provision && !sandbox.loss;
  world.require(!is_cleaned_up || !lingers, "a failed create is cleaned up", sandbox.id);
}

void Checks::steps(const std::vector<Record>& records) const {
  const GuestHistory& history = host.history;
  std::map<std::string, std::size_t> links;  // Of each session's creation, and each step's StepDue.
  std::map<std::uint64_t, std::string> files_by_step;
  std::map<std::string, std::uint64_t> step_by_child;
  for (std::size_t link = 0; link < records.size(); ++link) {
    const Event event = records[link].event();
    if (event.type == SessionCreated::type) links[event.stream] = link;
    if (event.type == StepDue::type) links[event.data.get<StepDue>().snapshot] = link;
    if (event.type == OperationQueued::type) {
      const auto queued = event.data.get<OperationQueued>();
      for (const std::string& child : queued.children) {
        if (queued.step) step_by_child[child] = *queued.step;
      }
    }
    if (event.type != StepTaken::type) continue;
    const Step step = event.data.get<StepTaken>().step;
    const std::string& writer = files_by_step[step.number] =
        history.files_by_snapshot.at(step.snapshot);
    if (!links.contains(writer) || !links.contains(step.snapshot)) continue;
    world.require(links[writer] < links[step.snapshot], "a step has nothing of a later command",
                  step.snapshot);
  }
  for (const auto& [child, step] : step_by_child) {
    if (!history.files_at_birth.contains(child) || !files_by_step.contains(step)) continue;
    world.require(history.files_at_birth.at(child) == files_by_step[step],
                  "a fork of a step has that step's files", child);
  }
}

void Checks::chain(const std::string& sandbox, const std::vector<Record>& records) const {
  std::string head(sha256_bytes, 0);
  std::map<std::string, int> ends;
  Events own;
  for (const Record& record : records) {
    head = sha256(head.append(record.bytes));
    world.require(record.hash == head, "hash chains hold", sandbox);
    const Event event = record.event();
    if (event.stream == sandbox) own.push_back(event);
    if (event.type == SessionCreated::type) session(views.find<Session>(event.stream));
    if (event.type == OperationCompleted::type) fork(views.find<Operation>(event.stream));
    if (event.stream.starts_with(id_prefix::operation)) {
      const bool ending =
          event.type != OperationCreated::type && event.type != OperationClaimed::type;
      ends[event.stream] += ending ? 1 : 0;
    }
  }
  for (const auto& [id, count] : ends) world.require(count == 1, "each operation ends once", id);
  if (sandbox.starts_with(id_prefix::sandbox)) files_and_deaths(own);
  steps(records);
}

void Checks::history() const {
  testing::MemoryStore rebuilt = store;
  const EventLog log(rebuilt, project);
  std::set<std::string> sandboxes;
  std::set<std::string> requests_served;
  log.scan(0, [&](const Record& record) {
    const Event event = record.event();
    sandboxes.insert(event.sandbox);
    // A command may also make a wake, so the two are counted apart.
    const bool makes = event.type == OperationCreated::type || event.type == SessionCreated::type;
    if (makes && !event.cause.request_id.empty()) {
      world.require(requests_served.insert(event.cause.request_id + event.type).second,
                    "a request takes effect once", event.cause.request_id);
    }
    return true;
  });
  for (const std::string& id : sandboxes) chain(id, log.read_chain(id));
  rebuild_projections(rebuilt, log);
  world.require(rebuilt.entries == store.entries, "rebuilt projections equal the live ones",
                "they differ");
}

}  // namespace airlock::simulation
