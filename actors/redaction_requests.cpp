#include "actors/redaction_requests.hpp"

#include "actors/rules/session_rules.hpp"
#include "events/store/log_keys.hpp"
#include "events/typed_text.hpp"
#include "projections/tables.hpp"

namespace airlock {
namespace {

constexpr std::size_t heirs_searched_at_once = 256;

void for_each_record_of(const KeyValueStore& store, const std::string& stream,
                        const std::function<void(const Record&)>& visit) {
  store.scan(log_key::stream(stream), "", [&](std::string_view /*sequence*/, std::string_view at) {
    const std::uint64_t position = decode_ordinal(at);
    if (const auto stored = store.get(log_key::record(position))) {
      visit(Record::from_stored(position, *stored));
    }
    return true;
  });
}

}  // namespace

std::vector<Session> RedactionRequests::sessions_of_process(const std::string& process) const {
  std::vector<Session> found;
  if (auto first = services_.views.find<Session>(process); first.exists()) found.push_back(first);
  const auto search = [&](std::string_view /*place*/, std::string_view heir) {
    for (std::optional<std::string> after = ""; after;) {
      Page<Session> page = services_.views.sessions(std::string(heir), std::nullopt, {},
                                                    {heirs_searched_at_once, *after});
      std::ranges::copy_if(page.items, std::back_inserter(found), [&](const Session& session) {
        return session.inheritance && session.inheritance->process == process;
      });
      after = page.next;
    }
    return true;
  };
  log_.store.scan(table::heirs_of(routing_key(process)), "", search);
  return found;
}

bool RedactionRequests::has_text_apart(const std::string& session) const {
  bool is_apart = true;
  for_each_record_of(log_.store, session, [&](const Record& record) {
    if (may_have_typed_text(record.event()) && record.typed_text_digest().empty()) is_apart = false;
  });
  return is_apart;
}

std::vector<std::string> RedactionRequests::keys_with_text(const std::string& session) const {
  std::vector<std::string> keys{table::state(session)};
  for_each_record_of(log_.store, session, [&](const Record& record) {
    if (!record.typed_text_digest().empty()) keys.push_back(log_key::record(record.position));
  });
  return keys;
}

Task<std::vector<Redaction>> RedactionRequests::redact(Caller caller, std::string sandbox,
                                                       std::string id) const {
  const Session named = co_await context_.sessions.get(caller, sandbox, id);
  if (!services_.log.keeps_text_apart()) {
    throw Failure(Errc::failed_precondition, "upgrade every node of the cluster first");
  }
  const std::vector<Session> sessions =
      co_await services_.on_pool([&] { return sessions_of_process(named.name_in_guest()); });
  // So that a refusal has changed nothing.
  for (const Session& session : sessions) {
    std::ignore = decide(session, SessionRedacted{}, services_.runtime.clock.now()).value();
  }
  std::vector<Redaction> done;
  const auto record_all = [&]() -> Task<void> {
    for (const Session& session : sessions) {
      const bool is_apart = co_await services_.on_pool([&] { return has_text_apart(session.id); });
      co_await services_.entities.submit(session.id, SessionRedacted{!is_apart}, caller.cause);
      services_.note_change(session.sandbox);
      done.push_back({session.sandbox, session.id, is_apart});
    }
  };
  co_await finally(record_all(), finish());
  co_return done;
}

Task<void> RedactionRequests::finish() const {
  // A backup in progress expects the output that its copy of the log names.
  const Semaphore::Guard turn = co_await log_.turn.acquire();
  Changes finished;
  co_await blocking(services_.runtime.bulk, [&] {
    std::vector<std::string> keys;
    log_.store.scan(log_key::redactions, "", [&](std::string_view id, std::string_view of) {
      const std::string session(id);
      const std::string sandbox(of);
      remove_path(services_.data.output(sandbox, session));
      services_.secrets.erase(sandbox, session);
      std::ranges::move(keys_with_text(session), std::back_inserter(keys));
      finished[std::string(log_key::redactions) + session] = std::nullopt;
      return true;
    });
    if (!keys.empty()) log_.store.purge(keys);
  });
  if (!finished.empty()) co_await blocking(log_.executor, [&] { log_.store.write(finished); });
}

}  // namespace airlock
