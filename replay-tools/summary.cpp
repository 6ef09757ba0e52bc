#include "replay-tools/summary.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>

#include "events/access.hpp"
#include "events/idempotency.hpp"
#include "events/ids.hpp"
#include "events/sandbox.hpp"
#include "events/secret.hpp"
#include "events/session.hpp"
#include "events/template.hpp"
#include "events/warm_pool.hpp"
#include "replay-tools/text.hpp"

namespace airlock::replay {
namespace {

constexpr std::size_t summary_bytes_max = 512;

using AnyFact =
    boost::mp11::mp_append<boost::mp11::mp_list<>, Sandbox::Fact, Operation::Fact, Session::Fact,
                           IdempotencyKey::Fact, Tenant::Fact, ApiToken::Fact, TemplateRecord::Fact,
                           PoolSetting::Fact, Secret::Fact>;

std::string because(const std::optional<Reason>& reason) {
  return reason ? fmt::format(": {} ({})", reason->message, reason->code) : "";
}

std::string tell(const SandboxCreated& fact) {
  std::string text = "created the sandbox";
  if (fact.spec.name) text += " '" + *fact.spec.name + "'";
  if (!fact.ancestry) return text + " from template " + fact.spec.template_reference;
  if (const std::optional<std::uint64_t> step = fact.ancestry->step)
    return fmt::format("{} as a copy of step {} of {}", text, *step, fact.ancestry->parent);
  return text + " as a copy of " + fact.ancestry->snapshot.value_or(fact.ancestry->parent);
}

std::string tell(const OperationQueued& fact) {
  return "queued the " + verb_of(fact.kind) +
         (fact.by == Requester::client ? "" : ", because of " + name_of(fact.by));
}

std::string tell(const OperationSettled& fact) { return "finished with " + fact.operation; }

std::string tell(const TransitionBegan& fact) { return "began " + name_of(fact.state); }

std::string tell(const StateReached& fact) {
  return "is now " + name_of(fact.state) + because(fact.reason);
}

std::string tell(const SandboxProvisioned& fact) {
  const Provision& got = fact.provision;
  return fmt::format("got {} vCPU and {} MiB on {} ({})", got.size.vcpu, got.size.memory_mib,
                     got.platform.vmm, got.platform.accel);
}

std::string tell(const IncarnationBegan& fact) {
  if (fact.is_recovered) return "went back to its last uploaded memory";
  return fact.snapshot ? "went back to " + *fact.snapshot : "boots afresh";
}

std::string tell(const SandboxUpdated& fact) {
  std::vector<std::string_view> parts;
  if (fact.metadata) parts.emplace_back("metadata");
  if (fact.size.vcpu || fact.size.memory_mib) parts.emplace_back("size");
  if (fact.policy) parts.emplace_back("idle policy");
  if (fact.network || fact.inherits_network) parts.emplace_back("network policy");
  if (fact.secrets) parts.emplace_back("secrets");
  return parts.empty() ? "changed nothing" : fmt::format("changed its {}", fmt::join(parts, ", "));
}

std::string tell(const SandboxUsed& fact) {
  return fact.busy_at ? "was busy, and so not idle" : "was used (" + name_of(fact.activity) + ")";
}

std::string tell(const UsageMeasured& fact) {
  return fmt::format("has used {} ms of CPU in {} s", fact.totals.cpu_us / 1000,
                     fact.totals.vm_ms / 1000);
}

std::string tell(const SnapshotTaken& fact) { return "took snapshot " + fact.snapshot.id; }

std::string tell(const SnapshotDeleted& fact) { return "deleted snapshot " + fact.snapshot; }

std::string tell(const StepDue& fact) {
  return "a step is due (" + name_of(fact.cause.trigger) + ")";
}

std::string tell(const StepTaken& fact) { return fmt::format("took step {}", fact.step.number); }

std::string tell(const StepSkipped& fact) { return "could not take a step" + because(fact.reason); }

std::string tell(const StepPinned& fact) {
  return fmt::format("{} step {}", fact.pinned ? "pinned" : "unpinned", fact.step);
}

std::string tell(const StepsDropped& fact) {
  return fmt::format("dropped {} {}", fact.steps.size() == 1 ? "step" : "steps",
                     fmt::join(fact.steps, ", "));
}

std::string tell(const StepPolicySet& fact) {
  const StepPolicy& policy = fact.policy;
  return fmt::format(
      "takes {}steps after its work{}, and keeps {} in {} MiB", policy.follows_work ? "" : "no ",
      policy.interval_ms > 0 ? fmt::format(", a snapshot every {} s", policy.interval_ms / 1000)
                             : "",
      policy.count_max, policy.mib_max);
}

std::string tell(const RecordExtended& fact) {
  std::uint64_t entries = 0;
  for (const RecordPart& part : fact.parts) entries += part.entries;
  return fmt::format("its guest reported {} {} for the record{}", entries,
                     entries == 1 ? "entry" : "entries",
                     fact.missing > 0 ? fmt::format(", and has lost {}", fact.missing) : "");
}

std::string tell(const RecordInterrupted& fact) {
  return "the end of its record may be missing: " + fact.cause;
}

std::string tell(const RecordErased& fact) {
  return fact.source ? "erased the record of " + *fact.source : "erased its record";
}

std::string tell(const PortChanged& fact) {
  return fmt::format("{} port {}{}", fact.open ? "opened" : "closed", fact.port,
                     fact.open && fact.is_public.value_or(false) ? " to the public" : "");
}

std::string tell(const FilesAccessed& fact) {
  const std::string of =
      fact.steps.empty() ? "" : fmt::format(" of step {}", fmt::join(fact.steps, " and "));
  return fmt::format("file call {}{} as {}, {} bytes: {}", fact.verb, of, fact.user, fact.bytes,
                     command_line(fact.paths));
}

std::string tell_times(std::uint64_t count) {
  return count > 1 ? fmt::format(" {} times", count) : "";
}

std::string tell_bytes(const auto& row) {
  if (row.sent_bytes + row.received_bytes == 0) return "";
  return fmt::format(", {} bytes out and {} in", row.sent_bytes, row.received_bytes);
}

std::string tell(const NetworkAttempts& alike) {
  const std::string& host = alike.name.empty() ? alike.address : alike.name;
  const char* verb = alike.count == 0 ? "went on with" : alike.allowed ? "allowed" : "denied";
  return fmt::format("{} {} {}{}{}{}", verb, name_of(alike.transport),
                     alike.port == 0 ? host : fmt::format("{}:{}", host, alike.port),
                     tell_times(alike.count), tell_bytes(alike),
                     alike.failure.empty() ? "" : " (" + alike.failure + ")");
}

std::string tell(const InterceptedRequests& alike) {
  return fmt::format(
      "{} {}{} got {}{}{}", alike.method, alike.name, alike.path,
      alike.status == 0 ? "no answer" : std::to_string(alike.status),
      alike.secrets.empty() ? "" : fmt::format(" with {}", fmt::join(alike.secrets, ", ")),
      tell_times(alike.count));
}

std::string tell(const NetworkObserved& fact) {
  constexpr std::size_t other_hosts_shown = 16;
  std::vector<std::string> parts;
  parts.reserve(fact.attempts.size() + fact.requests.size());
  for (const NetworkAttempts& alike : fact.attempts) parts.push_back(tell(alike));
  for (const bool allowed : {true, false}) {
    std::vector<std::string_view> hosts;
    for (const HostAttempts& other : fact.other_hosts) {
      if (other.allowed == allowed) hosts.emplace_back(other.host);
    }
    if (hosts.size() > other_hosts_shown) {
      hosts.resize(other_hosts_shown);
      hosts.emplace_back("and others");
    }
    const std::uint64_t count = allowed ? fact.other_allowed : fact.other_denied;
    if (count == 0) continue;
    parts.push_back(fmt::format("{} {} more{}{}", allowed ? "allowed" : "denied", count,
                                hosts.empty() ? "" : ", to ", fmt::join(hosts, ", ")));
  }
  for (const InterceptedRequests& alike : fact.requests) parts.push_back(tell(alike));
  if (fact.other_requests > 0)
    parts.push_back(fmt::format("{} more requests", fact.other_requests));
  return fmt::format("network: {}", fmt::join(parts, "; "));
}

std::string tell(const TimeoutSet& fact) {
  return fmt::format("set its timeout to {} s", fact.timeout_ms / 1000);
}

std::string tell(const RetentionSet& fact) {
  if (!fact.retention_ms) return "is kept for good once it is at rest";
  return fmt::format("is kept for {} s once it is at rest", *fact.retention_ms / 1000);
}

std::string tell(const SandboxMoved& fact) {
  std::string text = fmt::format("moved from {} to {} (epoch {})", fact.from, fact.to, fact.epoch);
  if (!fact.loss) return text;
  text +=
      fmt::format(", without what {} did after link {}", fact.loss->node, fact.loss->after_link);
  if (fact.loss->undone_after_link)
    text += fmt::format("; the guest is as it was at link {}", *fact.loss->undone_after_link);
  return text;
}

std::string tell(const SideBranchFound& fact) {
  return fmt::format("side branch: {} came back with {} events that the sandbox went on without",
                     fact.node, fact.events.size());
}

std::string tell(const OperationCreated& fact) { return "asked to " + verb_of(fact.kind); }

std::string tell(const OperationClaimed& /*fact*/) { return "the operation began"; }

std::string tell(const OperationCompleted& fact) {
  return "the operation succeeded" + (fact.made.empty() ? "" : ": " + command_line(fact.made));
}

std::string tell(const OperationFailed& fact) {
  return "the operation failed: " + fact.error.message;
}

std::string tell(const OperationCanceled& fact) {
  return "the operation was canceled: " + fact.error.message;
}

std::string tell(const SessionCreated& fact) {
  if (fact.target && fact.command.argv.empty()) {
    return fact.kind == SessionKind::file_watch
               ? "asked to watch " + fact.target->path
               : fmt::format("asked for access to port {}", fact.target->port);
  }
  const CommandSpec& command = fact.command;
  if (fact.inheritance && fact.inheritance->is_late) {
    return "keeps the late output of: " + command_line(command.argv);
  }
  return fmt::format("{}{}{}: {}", fact.inheritance ? "inherited a process" : "asked to run",
                     command.terminal ? " in a terminal" : "",
                     command.user ? " as " + *command.user : "", command_line(command.argv));
}

std::string tell(const SessionStarting& /*fact*/) { return "the command is starting"; }

std::string tell(const SessionStarted& fact) {
  return fmt::format("the command runs as pid {}", fact.pid);
}

std::string tell(const SessionFailed& fact) {
  return "the command could not start: " + fact.error.message;
}

std::string tell(const SessionDeferred& fact) {
  return "the command has to wait: " + fact.error.message;
}

std::string tell(const SessionResized& fact) {
  return fmt::format("resized to {} columns and {} rows", fact.size.columns, fact.size.rows);
}

std::string tell(const SessionSignaled& fact) { return fmt::format("sent signal {}", fact.signal); }

std::string tell(const SessionExited& fact) {
  const ProcessEnd& end = fact.end;
  std::string how = fmt::format("exited with {}", end.exit_code);
  if (end.signal) how = fmt::format("was ended by signal {}", *end.signal);
  if (end.status == ExitStatus::timed_out) how = "timed out";
  if (end.status == ExitStatus::unknown) how = "was lost";
  return fmt::format("the command {} after {} bytes of output{}", how, fact.output.length,
                     because(end.reason));
}

std::string tell(const SessionRevoked& /*fact*/) { return "revoked the session's tokens"; }

std::string tell(const SessionOutputExpired& /*fact*/) { return "retention removed the output"; }

std::string tell(const SessionRedacted& fact) {
  return fact.keeps_text ? "erased the command's output, but could not erase its text"
                         : "erased the command's text and output";
}

std::string tell(const KeyClaimed& fact) {
  if (fact.fingerprint.empty()) {
    return fact.made.empty() ? "the guest refused a keyed change of files"
                             : "began a keyed change of files";
  }
  return "used an idempotency key for " + fact.made;
}

std::string tell(const TenantCreated& fact) { return "made the tenant " + fact.name; }

std::string tell(const TenantLimitsSet& fact) {
  std::vector<std::string> parts;
  const Json limits = fact.limits;
  for (const auto& [name, limit] : limits.items()) {
    if (!limit.is_null()) parts.push_back(name + ' ' + limit.dump());
  }
  if (parts.empty()) parts.emplace_back("none");
  return fmt::format("set the limits of {}: {}", fact.name, fmt::join(parts, ", "));
}

std::string tell(const TenantDefaultsSet& fact) {
  return fmt::format("set the defaults of {}: steps {}, the text of input {}recorded", fact.name,
                     fact.takes_steps ? "on" : "off", fact.records_input ? "" : "not ");
}

std::string tell(const WebhookAdded& fact) {
  return fmt::format("made the webhook {} to {}", fact.webhook.id, fact.webhook.origin);
}

std::string tell(const WebhookRemoved& fact) { return "removed the webhook " + fact.webhook; }

std::string tell(const VolumeAdded& fact) {
  return fmt::format("made the volume {}, {}", fact.volume.name, fact.volume.id);
}

std::string tell(const VolumeRemoved& fact) { return "removed the volume " + fact.volume; }

std::string tell(const TokenCreated& fact) {
  return fmt::format("made the token {}, {} of {}{}", fact.token, name_of(fact.role), fact.tenant,
                     fact.expires_at ? " until " + format_instant(*fact.expires_at) : "");
}

std::string tell(const TokenRevoked& fact) { return "revoked the token " + fact.token; }

std::string tell(const DescendantsRevoked& fact) {
  return "revoked all tokens that descend from " + fact.token;
}

std::string tell(const TemplateCreated& fact) { return "made the template " + fact.name; }

std::string tell(const TemplateConfigured& fact) {
  return "changed the settings of the template " + fact.name;
}

std::string tell(const BuildChanged& fact) {
  const BuildRecord& build = fact.build;
  if (build.state == BuildState::pending) return "asked for " + build.id + " of " + fact.name;
  return fmt::format("{} of {} {}", build.id, fact.name,
                     build.ended() ? name_of(build.state) : "began");
}

std::string tell(const BuildForgotten& fact) {
  return "dropped " + fact.build + " from the builds of " + fact.name;
}

std::string tell(const ReleaseAdded& fact) {
  return fmt::format("published {}@{} as {}", fact.name, fact.digest, fact.release);
}

std::string tell(const ReleaseRemoved& fact) {
  return "deleted " + fact.release + " of " + fact.name;
}

std::string tell(const TagMoved& fact) {
  return fmt::format("moved the tag {}:{} to {:.19} ({})", fact.name, fact.tag, fact.digest,
                     fact.release);
}

std::string tell(const TagRemoved& fact) { return "removed the tag " + fact.name + ':' + fact.tag; }

std::string tell(const TemplateDeleted& fact) { return "deleted the template " + fact.name; }

std::string tell(const PoolSet& fact) {
  const PoolSetting setting{.pool = fact.pool, .policy = fact.policy};
  const PoolLimits& limits = fact.pool ? fact.pool->limits : fact.policy.value().limits;
  const std::string what =
      (fact.pool ? "a warm pool of " : "a pool policy for ") + setting.template_name();
  if (!setting.is_enabled()) return "disabled " + what;
  return fmt::format("set {}: {} to {} VMs", what, limits.ready_min, limits.ready_max);
}

std::string tell(const PoolDeleted& fact) {
  return "deleted a pool setting for " + fact.template_name;
}

std::string tell(const SecretSet& fact) {
  const SecretBinding& binding = fact.current.binding;
  std::vector<std::string> hosts;
  std::ranges::transform(binding.hosts, std::back_inserter(hosts), spelling_of);
  if (hosts.empty()) return "set the secret " + fact.name + " for E2B's rules";
  return fmt::format("set the secret {} for the header {} at {}", fact.name, binding.header,
                     fmt::join(hosts, ", "));
}

std::string tell(const SecretReferenceAdded& fact) {
  return "made the reference " + fact.reference.id + " to the secret " + fact.name;
}

std::string tell(const SecretReferenceRemoved& fact) {
  return "deleted the reference " + fact.reference + " to the secret " + fact.name;
}

std::string tell(const SecretDeleted& fact) { return "deleted the secret " + fact.name; }

std::string shell_word(const std::string& word) {
  const bool plain = std::ranges::all_of(word, [](char character) {
    return std::isalnum(static_cast<unsigned char>(character)) != 0 ||
           std::string_view("_-.:/=,+@%").find(character) != std::string_view::npos;
  });
  if (plain && !word.empty()) return word;
  return '\'' + boost::replace_all_copy(word, "'", R"('\'')") + '\'';
}

}  // namespace

std::string summarize(const Event& event) {
  std::string text = event.type;
  boost::mp11::mp_for_each<boost::mp11::mp_transform<std::type_identity, AnyFact>>([&](auto tag) {
    using Fact = typename decltype(tag)::type;
    if (event.type == Fact::type) text = tell(event.data.get<Fact>());
  });
  if (text.size() <= summary_bytes_max) return printable(text);
  text.resize(summary_bytes_max);
  text.resize(text.size() - unfinished_character_bytes(text));
  return printable(text) + "…";
}

bool is_key_event(const Event& event) {
  if (event.type == OperationCreated::type) {
    return event.data.get<OperationCreated>().kind != OperationKind::create_sandbox;
  }
  // No other event says why the server itself asked for an operation.
  if (event.type == OperationQueued::type) {
    return event.data.get<OperationQueued>().by != Requester::client;
  }
  // No other event names a fork's children.
  if (event.type == OperationCompleted::type) {
    const std::vector<std::string> made = event.data.get<OperationCompleted>().made;
    return !made.empty() && is_id(made.front(), id_prefix::sandbox);
  }
  if (event.type == IncarnationBegan::type) {
    return event.data.get<IncarnationBegan>().snapshot.has_value();
  }
  constexpr std::array bookkeeping{
      OperationClaimed::type, OperationSettled::type, TransitionBegan::type, SandboxUsed::type,
      SessionStarting::type,  SessionStarted::type,   KeyClaimed::type,      StepDue::type,
      RecordExtended::type,   SessionResized::type};
  return std::ranges::count(bookkeeping, std::string_view(event.type)) == 0;
}

std::vector<std::string_view> event_types() {
  std::vector<std::string_view> types;
  boost::mp11::mp_for_each<boost::mp11::mp_transform<std::type_identity, AnyFact>>(
      [&](auto tag) { types.push_back(decltype(tag)::type::type); });
  return types;
}

std::string command_line(const std::vector<std::string>& argv) {
  std::string line;
  for (const std::string& word : argv)
    line.append(line.empty() ? "" : " ").append(shell_word(word));
  return line;
}

}  // namespace airlock::replay
