#include "service/history/history_requests.hpp"

#include "base/signature.hpp"
#include "events/sandbox_status.hpp"
#include "projections/tables.hpp"
#include "replay-tools/audit_export.hpp"
#include "replay-tools/audit_relay.hpp"
#include "replay-tools/rebuild.hpp"
#include "replay-tools/summary.hpp"
#include "replay-tools/time_travel.hpp"
#include "service/internals.hpp"
#include "service/other_nodes.hpp"

namespace airlock {
namespace {

constexpr std::size_t history_events_per_part = 256;

Task<std::string> next_audit_piece(Executor pool, std::shared_ptr<replay::AuditExport> audit) {
  std::string piece;
  while (piece.empty() && !audit->is_finished()) {
    piece = co_await blocking(pool, [&] { return audit->next(); });
  }
  co_return piece;
}

Task<std::string> next_assembled_piece(Executor pool, std::shared_ptr<replay::AuditAssembly> audit,
                                       HistoryRequests::Pieces relayed) {
  std::string piece;
  while (piece.empty() && !audit->is_finished()) {
    const std::string lines = co_await relayed();
    piece = co_await blocking(pool, [&] { return audit->next(lines); });
  }
  co_return piece;
}

}  // namespace

HistoryRequests::HistoryRequests(const Services& services, KeyValueStore& store,
                                 Executor log_executor, std::string_view secret)
    : services_(services),
      store_(store),
      log_executor_(std::move(log_executor)),
      archive_(new replay::Archive{store, services.log, services.data}),
      audit_key_(replay::audit_key_from(secret)) {}

Sandbox HistoryRequests::own_sandbox(const Caller& caller, const std::string& id) const {
  auto sandbox = services_.views.find<Sandbox>(id);
  if (sandbox.tenant != caller.tenant || archive_->chain_length(id) == 0) {
    throw Failure(no_such_sandbox(id));
  }
  return sandbox;
}

Page<LinkedEvent> HistoryRequests::read_page(const std::string& sandbox, std::uint64_t after_link,
                                             std::size_t limit) const {
  Page<LinkedEvent> page;
  std::size_t bytes = 0;
  archive_->walk_chain(sandbox, after_link, [&](std::uint64_t link, const Record& record) {
    if (page.items.size() == limit || bytes > Views::page_bytes_max) {
      page.next = encode_ordinal(link - 1);
      return false;
    }
    bytes += record.bytes.size() + record.typed_text.size();
    Event event = record.event();
    std::string summary = replay::summarize(event);
    page.items.push_back({std::move(event), link, record.hash, std::move(summary)});
    return true;
  });
  return page;
}

bool HistoryRequests::has_ended(const Sandbox& sandbox) const {
  bool ended = !sandbox.exists();
  store_.scan(table::live_sessions_of(sandbox.id), "", [&](auto /*place*/, auto /*id*/) {
    ended = false;
    return false;
  });
  return ended;
}

Task<Page<LinkedEvent>> HistoryRequests::events(Caller caller, std::string sandbox,
                                                PageRequest page) const {
  co_return co_await services_.on_pool([&] {
    return read_page(own_sandbox(caller, sandbox).id,
                     page.after.empty() ? 0 : decode_ordinal(page.after), page.limit);
  });
}

Task<HistoryPart> HistoryRequests::events_after(Caller caller, std::string sandbox,
                                                std::uint64_t link, Duration timeout) const {
  const auto look = [&] {
    // Check this first: if the sandbox has ended, the page read next has all its events.
    const bool ended = has_ended(own_sandbox(caller, sandbox));
    Page<LinkedEvent> page = read_page(sandbox, link, history_events_per_part);
    return HistoryPart{std::move(page.items), ended && !page.next};
  };
  Watchers::Watch watch(services_.watchers, sandbox);
  HistoryPart part = co_await services_.on_pool(look);
  if (part.ended || !part.events.empty()) co_return part;
  co_await services_.runtime.clock.finishes_within(timeout, watch.next_change());
  co_return co_await services_.on_pool(look);
}

Task<Sandbox> HistoryRequests::state_at(Caller caller, std::string sandbox,
                                        replay::Moment moment) const {
  co_return co_await services_.on_pool([&] {
    const Sandbox last = own_sandbox(caller, sandbox);
    return moment.is_set() ? replay::state_at(*archive_, sandbox, moment).sandbox : last;
  });
}

Task<HistoryRequests::Pieces> HistoryRequests::export_audit(Caller caller,
                                                            replay::AuditRequest request) const {
  if (request.sandbox) co_await state_at(caller, *request.sandbox, {});
  request.tenant = caller.tenant;
  const Runtime& runtime = services_.runtime;
  if (services_.other_nodes != nullptr && !request.sandbox) {
    Pieces relayed = co_await services_.other_nodes->relay_audit(request);
    if (request.as_csv && !request.missing_nodes.empty()) {
      throw Failure(Errc::service_unavailable,
                    "the node " + request.missing_nodes.front() +
                        " is down, and a table cannot say so; ask for the format jsonl");
    }
    const auto whole =
        std::make_shared<replay::AuditAssembly>(request, audit_key_, runtime.clock.now());
    co_return std::bind_front(next_assembled_piece, runtime.pool, whole, std::move(relayed));
  }
  co_return std::bind_front(
      next_audit_piece, runtime.pool,
      std::make_shared<replay::AuditExport>(*archive_, request, audit_key_, runtime.clock.now()));
}

HistoryRequests::Pieces HistoryRequests::relay_audit(replay::AuditRequest request) const {
  return std::bind_front(next_audit_piece, services_.runtime.pool,
                         std::make_shared<replay::AuditExport>(*archive_, std::move(request),
                                                               replay::make_relaying_encoder(),
                                                               services_.runtime.clock.now()));
}

std::string HistoryRequests::audit_public_key() const { return ed25519::public_key_of(audit_key_); }

Task<std::uint64_t> HistoryRequests::rebuild_projections() const {
  services_.require_serving();
  co_await services_.require_disk_room();
  co_return co_await blocking(log_executor_, [this] {
    return replay::mend_projections(store_, services_.log,
                                    services_.data.scratch() / "projections");
  });
}

}  // namespace airlock
