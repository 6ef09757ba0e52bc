#include "service/history/redaction_requests.hpp"

#include "actors/rules/session_rules.hpp"
#include "actors/runners/forks.hpp"
#include "base/crypto.hpp"
#include "events/log/log_keys.hpp"
#include "events/log/output_erasure.hpp"
#include "events/typed_text.hpp"
#include "projections/tables.hpp"
#include "service/history/record_requests.hpp"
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

std::vector<std::string> RedactionRequests::copies_with(const std::string& tenant,
                                                        const std::string& process) const {
  std::map<std::string, std::optional<std::string>> parents;
  log_.store.scan(table::all_of_tenant(tenant), "", [&](std::string_view, std::string_view id) {
    const auto sandbox = services_.views.find<Sandbox>(std::string(id));
    parents[sandbox.id] = sandbox.ancestry ? std::optional(sandbox.ancestry->parent) : std::nullopt;
    return true;
  });
  // An ancestor that has moved away or expired may have come from anywhere.
  const auto may_descend = [&](std::optional<std::string> ancestor) {
    while (ancestor && routing_key(*ancestor) != routing_key(process) &&
           parents.contains(*ancestor))
      ancestor = parents.at(*ancestor);
    return ancestor.has_value();
  };
  std::vector<std::string> copies;
  for (const auto& [id, parent] : parents) {
    if (may_descend(parent)) copies.push_back(id);
  }
  return copies;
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
  for (const std::string& copy :
       co_await services_.on_pool([&] { return copies_with(caller.tenant, process); })) {
    co_await redact_record(caller.cause, copy, process);
  }
  if (services_.other_nodes != nullptr) co_await purge_departed_chains();
}

Task<Redaction> RedactionRequests::record(Session session, Cause cause) const {
  const bool is_apart = co_await services_.on_pool([&] { return has_text_apart(session.id); });
  co_await services_.entities.submit(session.id, SessionRedacted{!is_apart}, std::move(cause));
  co_return Redaction{session.sandbox, session.id, is_apart};
}

Task<void> RedactionRequests::redact_record(Cause cause, std::string sandbox,
                                            std::string source) const {
  // A backup in progress expects the parts that its copy of the log names.
  const Semaphore::Guard exclusive = co_await log_.maintenance.acquire();
  co_await erase_record(services_, std::move(sandbox), {std::move(source)}, std::move(cause));
}

Task<std::vector<Snapshot>> RedactionRequests::images_since(Caller caller, std::string sandbox,
                                                            Instant began) const {
  std::vector<Snapshot> images = (co_await services_.read<Sandbox>(sandbox)).images();
  std::erase_if(images, [&](const Snapshot& image) { return image.created_at < began; });

  std::multimap<std::string, std::pair<std::string, std::vector<Snapshot>>> copies;  // By parent.
  for (std::optional<std::string> next = ""; next;) {
    const Page<Sandbox> page =
        co_await context_.sandboxes.list(caller, {1000, *next}, {.includes_deleted = true});
    next = page.next;
    for (const Sandbox& one : page.items) {
      if (one.created_at < began) next.reset();
      if (one.created_at >= began && one.ancestry)
        copies.insert({one.ancestry->parent, {one.id, one.images()}});
    }
  }
  for (std::vector parents{sandbox}; !parents.empty();) {
    auto copy = copies.extract(parents.back());
    if (!copy) {
      parents.pop_back();
      continue;
    }
    parents.push_back(copy.mapped().first);
    std::ranges::move(copy.mapped().second, std::back_inserter(images));
  }
  co_return images;
}

Task<void> RedactionRequests::finish() {
  const Semaphore::Guard alone = co_await redacting_.acquire();
  co_await erase_files();
}

Task<void> RedactionRequests::erase_output(std::string id) const {
  auto session = co_await services_.read<Session>(id);
  if (!session.exists()) co_return;
  co_await erase_record(services_, session.sandbox, {session.name_in_guest()}, {});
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
