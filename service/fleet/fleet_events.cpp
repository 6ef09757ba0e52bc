#include "service/fleet/fleet_events.hpp"

#include "actors/runners/cluster_seams.hpp"
#include "base/crypto.hpp"
#include "service/internals.hpp"
#include "service/other_nodes.hpp"

namespace airlock {
namespace {

constexpr std::size_t fleet_events_per_page = 256;
constexpr std::size_t records_per_page = 16384;
constexpr std::size_t fleet_page_bytes_max = 1024 * 1024;
constexpr int fleet_reads_at_once = 2;
constexpr std::size_t event_id_bytes = 16;
// Lets a burst of commits share one read.
constexpr Duration fleet_gathering_time{20};
constexpr Duration other_nodes_poll_interval{500};

std::string fleet_watch_key(const std::string& tenant) { return "fleet " + tenant; }

/// A text member of a stored event, of those that follow its data. Most records are another
/// tenant's or of no interest, and parsing them would take most of the time.
std::string_view member_of(const Record& record, const std::string& name) {
  const std::string_view bytes = record.bytes;
  const std::string opening = ",\"" + name + "\":\"";
  const std::size_t start = bytes.rfind(opening) + opening.size();
  return bytes.substr(start, bytes.find('"', start) - start);
}

bool may_be_told(std::string_view type) {
  return type == SandboxCreated::type || type == StateReached::type ||
         type == SessionExited::type || type == SessionFailed::type;
}

Json code_of(const std::optional<Reason>& reason) { return reason ? Json(reason->code) : Json(); }

/// Adds what is particular to the event, and returns its public type. Empty if it has none.
std::string tell_into(Json& data, const Event& event, const Sandbox& sandbox, const Views& views) {
  if (event.type == SandboxCreated::type) return "sandbox.created";
  if (event.type == StateReached::type) {
    const auto reached = event.data.get<StateReached>();
    data["reason"] = code_of(reached.reason);
    // Only the end of a VM brings the log's totals up to date.
    if (reached.state != SandboxPhase::running && reached.state != SandboxPhase::paused)
      data["usage"] = describe_usage(sandbox.usage.totals());
    return "sandbox." + name_of(reached.state);
  }
  if (views.find<Session>(event.stream).is_late()) return "";
  data["session_id"] = event.stream;
  if (event.type == SessionFailed::type) return "command.failed";
  const ProcessEnd end = event.data.get<SessionExited>().end;
  data.update({{"exit_code", end.exit_code},
               {"status", end.status},
               {"reason", code_of(end.reason)},
               {"usage", end.usage}});
  return "command.exited";
}

std::optional<FleetEvent> fleet_event_from(const Record& record, const Sandbox& sandbox,
                                           const Views& views, const FleetEventFilter& filter) {
  const Event event = record.event();
  Json data{{"sandbox_id", sandbox.id},
            {"name", sandbox.spec.name},
            {"metadata", sandbox.spec.metadata},
            {"parent_id", sandbox.ancestry ? Json(sandbox.ancestry->parent) : Json()}};
  const std::string type = tell_into(data, event, sandbox, views);
  const bool is_wanted = filter.types.empty() || std::ranges::count(filter.types, type) != 0;
  if (type.empty() || !is_wanted) return std::nullopt;
  const std::string id = "evt_" + to_hex(record.hash.substr(0, event_id_bytes));
  return FleetEvent{
      record.position, id, sandbox.id, type,
      to_text({{"id", id}, {"type", type}, {"timestamp", event.time}, {"data", data}})};
}

FleetEventPage read_fleet_events(const Services& services, const FleetEventFilter& filter,
                                 std::uint64_t after) {
  const std::uint64_t last = services.log.last_position();
  FleetEventPage page{.position = last};
  if (after >= last) return page;
  const SandboxSelection selection{filter.labels};
  const std::string since = format_instant(filter.since);
  std::map<std::string, std::optional<Sandbox>, std::less<>> wanted;
  std::size_t records = 0;
  std::size_t bytes = 0;
  services.log.scan(after, [&](const Record& record) {
    if (record.position > last) return false;
    if (may_be_told(member_of(record, "type")) && member_of(record, "time") >= since) {
      const auto [entry, is_new] = wanted.try_emplace(std::string(member_of(record, "sandbox")));
      if (is_new) {
        auto sandbox = services.views.find<Sandbox>(entry->first);
        if (sandbox.tenant == filter.tenant && !sandbox.spec.keeps_volume && selection.has(sandbox))
          entry->second = std::move(sandbox);
      }
      if (auto event = entry->second
                           ? fleet_event_from(record, *entry->second, services.views, filter)
                           : std::nullopt) {
        bytes += page.events.emplace_back(std::move(*event)).text.size();
      }
    }
    page.has_more = ++records == records_per_page || page.events.size() == fleet_events_per_page ||
                    bytes > fleet_page_bytes_max;
    if (page.has_more) page.position = record.position;
    return !page.has_more;
  });
  return page;
}

}  // namespace

FleetEvents::FleetEvents(const Services& services)
    : services_(services), reading_(services.runtime.io, fleet_reads_at_once) {}

void FleetEvents::note_change(const std::string& tenant) const {
  services_.watchers.notify(fleet_watch_key(tenant));
}

Task<FleetEventPage> FleetEvents::on_this_node(FleetEventFilter filter, std::uint64_t after) const {
  const Semaphore::Guard turn = co_await reading_.acquire(filter.tenant);
  co_return co_await services_.on_pool([&] { return read_fleet_events(services_, filter, after); });
}

Task<FleetEventPage> FleetEvents::await_on_this_node(FleetEventFilter filter,
                                                     std::uint64_t after) const {
  Watchers::Watch changes(services_.watchers, fleet_watch_key(filter.tenant));
  for (;;) {
    FleetEventPage page = co_await on_this_node(filter, after);
    if (page.position != after) co_return page;
    co_await changes.next_change();
    co_await services_.runtime.clock.sleep(fleet_gathering_time);
  }
}

Task<FleetEvents::Pages> FleetEvents::on_all_nodes(FleetEventFilter filter, FleetCursor cursor,
                                                   Duration timeout) const {
  Clock& clock = services_.runtime.clock;
  const std::string here =
      services_.registry != nullptr ? services_.registry->node_name() : "local";
  Watchers::Watch changes(services_.watchers, fleet_watch_key(filter.tenant));
  const auto has_news = [](const Pages::value_type& entry) {
    return !entry.second.events.empty() || entry.second.has_more;
  };
  Pages pages;
  for (const Instant end = clock.now() + timeout;;) {
    OtherNodes* others = services_.other_nodes;
    if (others != nullptr) {
      for (auto& [node, page] : co_await others->fleet_events(filter, cursor))
        pages[node] = std::move(page);
    }
    pages[here] = co_await on_this_node(filter, cursor.of(here));
    const Duration left = std::min(timeout, end - clock.now());
    if (left <= Duration::zero() || std::ranges::any_of(pages, has_news)) co_return pages;
    for (const auto& [node, page] : pages) cursor.positions[node] = page.position;
    co_await clock.finishes_within(others != nullptr ? other_nodes_poll_interval : left,
                                   changes.next_change());
    co_await clock.sleep(fleet_gathering_time);
  }
}

}  // namespace airlock
