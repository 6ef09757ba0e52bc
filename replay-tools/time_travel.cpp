#include "replay-tools/time_travel.hpp"

#include <fmt/format.h>

#include "replay-tools/log_query.hpp"
#include "replay-tools/summary.hpp"
#include "replay-tools/text.hpp"

namespace airlock::replay {
namespace {

bool is_within(const Moment& moment, std::uint64_t link, const Record& record, const Event& event) {
  return link <= moment.link.value_or(link) &&
         record.position <= moment.position.value_or(record.position) &&
         event.time <= moment.time.value_or(event.time);
}

void follow_process(const Archive& archive, Past& past, const Event& event) {
  if (event.type == SessionStarting::type) {
    // Track a session only from its start, or one that never starts would stay in the map.
    Session& session = past.processes[event.stream];
    for (const Event& first : archive.log.read_stream(event.stream, 0, 1)) fold(session, first);
  }
  const auto found = past.processes.find(event.stream);
  if (found == past.processes.end()) return;
  fold(found->second, event);
  if (!found->second.in_guest()) past.processes.erase(found);
}

std::string state_with_reason(const Sandbox& sandbox) {
  std::string state = name_of(public_phase(sandbox));
  if (!sandbox.reason) return state;
  return fmt::format("{}: {} ({})", state, sandbox.reason->message, sandbox.reason->code);
}

/// The id of the session or operation that an event belongs to, where the timeline shows it.
std::string subject_of(const Event& event) {
  const bool is_told = event.type.starts_with("session.") || event.type == OperationCreated::type;
  return is_told ? "  [" + printable(event.stream) + "]" : "";
}

}  // namespace

Past state_at(const Archive& archive, const std::string& sandbox, const Moment& moment) {
  const std::uint64_t length = archive.chain_length(sandbox);
  if (moment.link && (*moment.link == 0 || *moment.link > length)) {
    throw Failure(Errc::invalid_request, fmt::format("link must be from 1 to {}", length));
  }
  Past past;
  archive.walk_chain(sandbox, 0, [&](std::uint64_t link, const Record& record) {
    const Event event = record.event();
    // What comes before a sandbox's creation in its chain was committed together with it.
    const bool is_being_created = past.link > 0 && past.sandbox.phase == SandboxPhase::absent;
    if (!is_being_created && !is_within(moment, link, record, event)) return false;
    if (event.stream == sandbox) fold(past.sandbox, event);
    follow_process(archive, past, event);
    past.link = link;
    past.position = record.position;
    past.time = event.time;
    return true;
  });
  if (past.link == 0) throw Failure(Errc::not_found, sandbox + " did not exist yet at that moment");
  return past;
}

void print_timeline(const Archive& archive, const std::string& sandbox, TimelineStyle style,
                    const Printer& print) {
  static constexpr std::string_view row = "{:>8}  {:<24}  {:<23}  {:<13}  {}{}\n";
  const bool as_json = style == TimelineStyle::json;
  if (!as_json) print(fmt::format(row, "POSITION", "TIME", "STATE", "WHO", "WHAT", ""));
  Sandbox state;
  // A change is shown from the last state that was shown, since those between may be left out.
  SandboxPhase shown = public_phase(state);
  std::uint64_t left_out = 0;
  archive.walk_chain(sandbox, 0, [&](std::uint64_t /*link*/, const Record& record) {
    const Event event = record.event();
    const SandboxPhase before = public_phase(state);
    if (event.stream == sandbox) fold(state, event);
    const SandboxPhase after = public_phase(state);
    if (as_json) {
      print(json_line(record, event, {{"state_before", before}, {"state", after}}));
    } else if (style == TimelineStyle::key_events && !is_key_event(event)) {
      ++left_out;
    } else {
      std::string change;
      if (after != before && after != shown) {
        change = name_of(shown) + " -> " + name_of(after);
        shown = after;
      }
      print(fmt::format(row, record.position, format_instant(event.time), change,
                        printable(event.cause.principal), summarize(event), subject_of(event)));
    }
    return true;
  });
  if (as_json) return;
  print("\n");
  if (left_out > 0) {
    print(fmt::format("{} bookkeeping {} left out; --all shows them\n", left_out,
                      left_out == 1 ? "event is" : "events are"));
  }
  print(fmt::format("{} is {}\n", sandbox, printable(state_with_reason(state))));
}

std::string describe_past(const Past& past) {
  const Sandbox& sandbox = past.sandbox;
  std::string text;
  const auto add = [&](const char* label, const std::string& value) {
    text += fmt::format("{:<11}{}\n", label, printable(value));
  };
  add("Sandbox", sandbox.id);
  add("As of", fmt::format("{} (position {}, link {})", format_instant(past.time), past.position,
                           past.link));
  add("State", state_with_reason(sandbox));
  if (sandbox.spec.name) add("Name", *sandbox.spec.name);
  add("Tenant", sandbox.tenant);
  add("Template", sandbox.spec.template_reference);
  if (sandbox.ancestry) add("Parent", sandbox.ancestry->parent);
  if (sandbox.provision) {
    const MachineSize& size = sandbox.provision->size;
    add("Machine", fmt::format("{} vCPU, {} MiB", size.vcpu, size.memory_mib));
  }
  if (!sandbox.spec.metadata.empty()) add("Metadata", to_text(sandbox.spec.metadata));
  if (sandbox.spec.network) add("Network", to_text(*sandbox.spec.network));
  for (const Exposure& port : sandbox.ports) {
    if (port.open) add("Port", fmt::format("{}{}", port.port, port.is_public ? " (public)" : ""));
  }
  for (const Snapshot& snapshot : sandbox.snapshots) add("Snapshot", snapshot.id);
  if (sandbox.steps.current) add("Step", std::to_string(*sandbox.steps.current));
  for (const OperationQueued& queued : sandbox.operations) {
    add("Operation", queued.operation + "  " + name_of(queued.kind));
  }
  for (const auto& [id, session] : past.processes) {
    add("Process", id + "  " + command_line(session.command.argv));
  }
  return text;
}

}  // namespace airlock::replay
