#include "service/history/redaction_requests.hpp"

#include "actors/rules/session_rules.hpp"
#include "actors/runners/forks.hpp"
#include "base/crypto.hpp"
#include "events/log/log_keys.hpp"
#include "events/log/output_erasure.hpp"
#include "events/typed_text.hpp"
#include "projections/tables.hpp"
#include "service/internals.hpp"
#include "service/other_nodes.hpp"

namespace airlock {

std::vector<Session> RedactionRequests::sessions_of_process(const std::string& tenant,
                                                            const std::string& process) const {
  std::vector<Session> found;
  const auto take = [&](const Session& session) {
    if (session.tenant == tenant) found.push_back(session);
  };
  take(services_.views.find<Session>(process));
  const auto search = [&](std::string_view /*place*/, std::string_view inheritor) {
    for_each_session(services_.views, std::string(inheritor), [&](const Session& session) {
      if (session.inheritance && session.inheritance->process == process) take(session);
      return true;
    });
    return true;
  };
  log_.store.scan(table::inheritors_of(routing_key(process)), "", search);
  return found;
}

bool RedactionRequests::has_text_apart(const std::string& session) const {
  return std::ranges::none_of(services_.log.records_of_stream(session), [](const Record& record) {
    return may_have_typed_text(record.event()) && record.typed_text_digest().empty();
  });
}

std::vector<std::string> RedactionRequests::keys_with_text(const std::string& session) const {
  std::vector<std::string> keys{table::state(session)};
  for (const Record& record : services_.log.records_of_stream(session)) {
    if (!record.typed_text_digest().empty()) keys.push_back(log_key::record(record.position));
  }
  return keys;
}

RedactionRequests::RedactionRequests(const RequestContext& context, LogAccess log)
    : context_(context),
      services_(context.services),
      log_(std::move(log)),
      redacting_(services_.runtime.io, 1) {}

Task<std::vector<Redaction>> RedactionRequests::redact(Caller caller, std::string sandbox,
                                                       std::string id) {
  const Session named = co_await context_.sessions.get(caller, sandbox, id);
  std::vector<Redaction> done;
  co_await redact_on_this_node(caller, named.name_in_guest(), done);
  OtherNodes* others = services_.other_nodes;
  if (others == nullptr) co_return done;
  if (const std::optional<Error> error =
          co_await error_from(others->redact_copies(caller, named.name_in_guest(), done))) {
    throw Failure(Errc::service_unavailable,
                  id + " is erased, but another node may still have a copy, so redact it again: " +
                      error->message,
                  error->details);
  }
  co_return done;
}

Task<void> RedactionRequests::redact_on_this_node(Caller caller, std::string process,
                                                  std::vector<Redaction>& done) {
  if (!services_.log.keeps_text_apart()) {
    throw Failure(Errc::failed_precondition, "upgrade every node of the cluster first");
  }
  const Semaphore::Guard alone = co_await redacting_.acquire();
  const auto is_done = [&](const Session& session) {
    return std::ranges::count(done, session.id, &Redaction::session) > 0;
  };
  // A process that runs can get another session meanwhile.
  for (;;) {
    std::vector<Session> sessions =
        co_await services_.on_pool([&] { return sessions_of_process(caller.tenant, process); });
    std::erase_if(sessions, is_done);
    if (sessions.empty()) break;
    // Check every session before changing any, so that a refusal changes nothing.
    for (const Session& session : sessions) {
      std::ignore = decide(session, SessionRedacted{}, services_.runtime.clock.now()).value();
    }
    const auto record_all = [&]() -> Task<void> {
      for (const Session& each : sessions) done.push_back(co_await record(each, caller.cause));
    };
    co_await finally(record_all(), erase_files());
  }
  if (services_.other_nodes != nullptr) co_await purge_departed_chains();
}

Task<Redaction> RedactionRequests::record(Session session, Cause cause) const {
  const bool is_apart = co_await services_.on_pool([&] { return has_text_apart(session.id); });
  co_await services_.entities.submit(session.id, SessionRedacted{!is_apart}, std::move(cause));
  co_return Redaction{session.sandbox, session.id, is_apart};
}

Task<void> RedactionRequests::finish() {
  const Semaphore::Guard alone = co_await redacting_.acquire();
  co_await erase_files();
}

Task<void> RedactionRequests::erase_output(std::string id) const {
  auto session = co_await services_.read<Session>(id);
  if (!session.exists()) co_return;
  const Path folder = services_.data.output(session.sandbox, id);
  if (session.in_guest()) {
    const std::string salt = services_.random(sha256_bytes);
    co_await blocking(services_.runtime.bulk, [&] { erase_output_so_far(folder, salt); });
    session = co_await services_.read<Session>(id);
  }
  if (!session.in_guest()) {
    // It has ended meanwhile, and a cluster may have uploaded its output as it was.
    if (!session.output_expired) co_await record(session, {});
    co_await blocking(services_.runtime.bulk, [&] { remove_path(folder); });
  }
  services_.note_change(session.sandbox);
}

Task<void> RedactionRequests::erase_files() const {
  // A backup in progress expects the output that its copy of the log names.
  const Semaphore::Guard exclusive = co_await log_.maintenance.acquire();
  std::vector<std::string> sessions;
  co_await services_.on_pool([&] {
    log_.store.scan(log_key::redactions, "", [&](std::string_view id, std::string_view sandbox) {
      services_.secrets.erase(std::string(sandbox), sessions.emplace_back(id));
      return true;
    });
  });
  if (sessions.empty()) co_return;
  for (const std::string& id : sessions) co_await erase_output(id);
  Changes finished;
  co_await blocking(services_.runtime.bulk, [&] {
    std::vector<std::string> keys;
    for (const std::string& id : sessions) {
      std::ranges::move(keys_with_text(id), std::back_inserter(keys));
      finished[std::string(log_key::redactions) + id] = std::nullopt;
    }
    log_.store.purge(keys);
  });
  co_await blocking(log_.executor, [&] { log_.store.write(finished); });
}

// The log's files can still have the text of a chain that has moved away, under keys that are gone.
Task<void> RedactionRequests::purge_departed_chains() {
  removals_purged_ = co_await blocking(services_.runtime.bulk, [this] {
    const std::uint64_t removals = services_.log.removed_count();
    if (removals != removals_purged_) log_.store.purge_all();
    return removals;
  });
}

}  // namespace airlock
