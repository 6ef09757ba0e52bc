#include "cluster/node.hpp"

#include <spdlog/spdlog.h>

#include "base/concurrency.hpp"
#include "cluster/membership/joining.hpp"
#include "cluster/migration/outbound_moves.hpp"
#include "cluster/ownership/enrolment.hpp"
#include "cluster/ownership/failover.hpp"
#include "events/sandbox_status.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* out_of_touch = "out of touch with etcd";
constexpr const char* status_verb = "status";
constexpr const char* draining_verb = "draining";
constexpr const char* arrived_verb = "arrived";
constexpr std::chrono::seconds status_timeout{10};
constexpr std::chrono::seconds arrival_timeout{30};
constexpr std::chrono::minutes leaving_timeout{5};
constexpr std::chrono::seconds offer_interval{1};
constexpr Duration drain_interval{250};
constexpr int usual_memory_mib = 512;

}  // namespace

struct Node::Parts final : SandboxRegistry {
  Parts(const NodeSurroundings& around, const NodeSettings& settings)
      : context(around, settings),
        ledger(context.services),
        gate(context.services.runtime),
        roster(context),
        membership(context),
        placement(context, roster),
        enrolment(context, membership),
        shipper(context, ledger, membership,
                [this](std::string id) { return inbound_moves.clear_away(std::move(id)); }),
        inbound_moves(context, ledger, shipper, gate),
        uploads(context, ledger, shipper),
        prefetches(context),
        outbound_moves(context, {roster, placement, ledger, shipper, gate, uploads, prefetches}),
        failover(context, roster, placement, membership),
        locator(context, roster, gate, inbound_moves, membership),
        side_branches(context, locator),
        offering(context.services.runtime.io, 1) {}

  [[nodiscard]] const std::string& node_name() const override { return context.settings.name; }
  void note_change(const std::string& sandbox) override { shipper.note_change(sandbox); }
  Task<void> enrol(NewSandbox new_sandbox, Task<void> commit) override {
    return enrolment.enrol(std::move(new_sandbox), std::move(commit));
  }

  Task<void> publish_offer() {
    const Semaphore::Guard lock = co_await offering.acquire();
    co_await membership.publish(
        co_await placement.own_offer(is_draining || context.services.is_draining()));
  }

  // Publishes that the node is draining first, so that no sandbox arrives after an empty list.
  Task<void> go_on_draining() {
    if (!is_draining) co_return;
    const auto move_all = [this]() -> Task<void> {
      co_await publish_offer();
      is_drained = co_await outbound_moves.move_all(
                       [this] { return is_draining && !context.services.is_draining(); }) == 0;
    };
    drain_trouble = co_await error_from(move_all());
    if (drain_trouble) is_drained = false;
    if (drain_trouble || is_drained) co_await context.clock.sleep(retry_delay);
  }

  Task<NodeStatus> status() {
    NodeStatus now{.sandboxes = std::ssize(co_await context.chain_transfer.sandboxes()) +
                                inbound_moves.pending(),
                   .unshipped = shipper.backlog(),
                   .is_draining = is_draining};
    const NodeServices& services = context.services;
    co_await services.on_pool([&] {
      now.machines = std::ranges::count_if(services.views.live_sandbox_ids(), [&](const auto& id) {
        return holds_machine(services.views.find<Sandbox>(id));
      });
    });
    // Report a sandbox until etcd has confirmed that none is on its way here.
    if (is_draining && !is_drained) now.sandboxes = std::max<std::int64_t>(now.sandboxes, 1);
    for (const auto& trouble : {uploads.trouble(), shipper.trouble(), inbound_moves.trouble(),
                                is_draining ? drain_trouble : std::nullopt}) {
      if (trouble) now.trouble = trouble;
    }
    co_return now;
  }

  Task<NodeStatus> set_draining(bool wanted) {
    if (std::exchange(is_draining, wanted) != wanted) {
      is_drained = false;
      drain_trouble.reset();
    }
    co_await publish_offer();
    co_return co_await status();
  }

  Context context;
  Ledger ledger;
  MigrationGate gate;
  Roster roster;
  Membership membership;
  Placement placement;
  Enrolment enrolment;
  Shipper shipper;
  InboundMoves inbound_moves;
  ContinuousUploads uploads;
  Prefetches prefetches;
  OutboundMoves outbound_moves;
  Failover failover;
  Locator locator;
  SideBranches side_branches;
  Semaphore offering;
  bool is_draining = false;  ///< Not stored: a restart ends a drain.
  bool is_drained = false;
  std::optional<Error> drain_trouble;
};

Node::Node(const NodeSurroundings& surroundings, const NodeSettings& settings)
    : parts_(std::make_unique<Parts>(surroundings, settings)) {
  Parts* parts = parts_.get();
  parts->context.services.attach(parts);
  parts->context.chain_transfer.allow_text_apart(parts->context.format >=
                                                 cluster_format::text_apart);
  Peers& peers = surroundings.peers;
  peers.serve(status_verb,
              [parts](Json /*nothing*/) -> Task<Json> { co_return co_await parts->status(); });
  peers.serve(draining_verb, [parts](Json wanted) -> Task<Json> {
    co_return co_await parts->set_draining(wanted.get<bool>());
  });
  peers.serve(arrived_verb, [parts](Json sandbox) -> Task<Json> {
    co_await parts->locator.locate(sandbox.get<std::string>(), true);
    co_return Json::object();
  });
  peers.serve(arrivals_verb, [parts](Json /*nothing*/) -> Task<Json> {
    co_await parts->inbound_moves.look();
    co_return Json::object();
  });
}

Node::~Node() { parts_->context.services.attach(nullptr); }

Task<void> Node::join() {
  Parts& parts = *parts_;
  co_await Joining(parts.context,
                   {parts.membership, parts.ledger, parts.shipper, parts.side_branches})
      .run();
  co_await once_available(parts.context.clock, [&] { return parts.roster.refresh(); });
  parts.roster.start();
}

Task<void> Node::start() {
  Parts* parts = parts_.get();
  parts->shipper.start();
  parts->uploads.start();
  parts->inbound_moves.start();
  parts->failover.start();
  parts->side_branches.start();
  co_await error_from(parts->publish_offer());
  parts->context.repeat("telling the others of this node", offer_interval,
                        [parts] { return parts->publish_offer(); });
  parts->context.repeat("draining", drain_interval, [parts] { return parts->go_on_draining(); });
}

Task<void> Node::expulsion() { return parts_->membership.expulsion(); }

Task<void> Node::fencing() const {
  while (!parts_->membership.is_fenced()) co_await parts_->context.clock.sleep(drain_interval);
}

Task<void> Node::leave() {
  Parts& parts = *parts_;
  co_await error_from(parts.publish_offer());
  co_await parts.context.clock.finishes_within(leaving_timeout, parts.shipper.flush());
  if (const std::int64_t left = parts.shipper.backlog(); left > 0) {
    spdlog::warn("{} sandboxes have changes that are on this node alone until its next start",
                 left);
  }
}

const std::string& Node::name() const { return parts_->node_name(); }

const std::map<std::string, Member>& Node::members() const { return parts_->roster.members(); }

Task<void> Node::refresh_members() { return parts_->roster.refresh(); }

const NodeSettings& Node::settings() const { return parts_->context.settings; }
int Node::format() const { return parts_->context.format; }
bool Node::streams_can_resume() const { return format() >= cluster_format::recovery_points; }

Task<bool> Node::owns_any(std::string node) {
  constexpr int read_max = 256;
  const Outcome outcome = co_await parts_->context.coordinator.take(
      {.reads = {{key::held_by(node), true, "", read_max}}});
  const std::vector<Entry>& held = outcome.found[0];
  co_return held.size() == read_max ||
      std::ranges::count(held, held_for_builds, &Entry::value) < std::ssize(held);
}

std::optional<std::string> Node::obstacle() const {
  if (!parts_->is_draining && !parts_->membership.in_touch_since()) return out_of_touch;
  return obstacle_to_traffic();
}

std::optional<std::string> Node::obstacle_to_traffic() const {
  if (parts_->is_draining) return "draining";
  if (parts_->membership.is_fenced() || !parts_->membership.has_been_in_touch())
    return out_of_touch;
  return parts_->context.core.obstacle();
}

Task<Node::OwnerLocation> Node::locate(std::string id, bool afresh) {
  return parts_->locator.locate(std::move(id), afresh);
}

Task<void> Node::departure_of(std::string sandbox) {
  MigrationGate& gate = parts_->gate;
  Watchers::Watch watch(gate.departures(), sandbox);
  if (gate.has_departed(sandbox)) co_return;
  if ((co_await parts_->context.services.read<Sandbox>(sandbox)).phase == SandboxPhase::absent)
    co_return;
  co_await watch.next_change();
}

Task<std::optional<std::string>> Node::sandbox_of_key(std::string key_stream) {
  const std::optional<Entry> pin = co_await parts_->context.coordinator.get(key::pin(key_stream));
  co_return pin ? std::optional(pin->value) : std::nullopt;
}

std::optional<Member> Node::place(const std::string& tenant, const std::string& template_name,
                                  std::optional<int> memory_mib,
                                  const std::set<std::string>& avoided) {
  PlacementRequest placement_request{tenant, template_name, memory_mib.value_or(usual_memory_mib),
                                     std::nullopt, avoided};
  if (parts_->is_draining) placement_request.avoided.insert(name());
  std::optional<Member> best = parts_->placement.choose(placement_request);
  return best && best->name != name() ? best : std::nullopt;
}

Task<void> Node::find_room_for(std::string sandbox) {
  Parts& parts = *parts_;
  const auto state = co_await parts.context.services.read<Sandbox>(sandbox);
  if (!has_resting_folder(state) || parts.gate.is_closed(sandbox)) co_return;
  const PlacementRequest placement_request = placement_request_of(state);
  const Offer own = co_await parts.placement.own_offer(parts.is_draining);
  if (suits({name(), "", own}, placement_request) &&
      own.free_memory_mib >= placement_request.memory_mib)
    co_return;
  if (!parts.placement.has_room_elsewhere(placement_request)) co_return;
  if (const std::optional<Error> error =
          co_await error_from(detached(parts.outbound_moves.move(sandbox, "")))) {
    spdlog::warn("{} waits for room here: {}", sandbox, error->message);
  }
}

Task<UploadStatus> Node::upload_status(std::string sandbox) {
  return parts_->uploads.status_of(std::move(sandbox));
}

Task<void> Node::upload(std::string sandbox, bool steps_only) {
  return detached(parts_->uploads.upload(std::move(sandbox), steps_only));
}

Task<Whereabouts> Node::whereabouts(std::string sandbox) {
  Context& context = parts_->context;
  const Manifest uploaded = (co_await parts_->ledger.read(sandbox)).manifest;
  const auto state = co_await context.services.read<Sandbox>(sandbox);
  if (state.phase == SandboxPhase::absent) throw Failure(no_such_sandbox(sandbox));
  Whereabouts found{name(), co_await context.epoch_of(sandbox),
                    co_await context.chain_transfer.links_of(sandbox), uploaded.links};
  if (uploaded.folder && !uploaded.folder->files.empty())
    found.uploaded_disk_from = uploaded.folder->since;
  for (const Snapshot& snapshot : state.images()) {
    if (!uploaded.snapshots.contains(snapshot.id)) continue;
    found.uploaded_disk_from =
        std::max(found.uploaded_disk_from, std::optional(snapshot.created_at));
  }
  found.is_wholly_uploaded =
      found.links == uploaded.links && is_at_rest(state) && uploaded.has_files_of(state);
  found.loss = state.loss;
  co_return found;
}

Task<void> Node::move(std::string sandbox, std::string to) {
  if (to != name()) co_await detached(parts_->outbound_moves.move(sandbox, std::move(to)));
  if (const OwnerLocation location = co_await locate(sandbox, true); location.elsewhere) {
    co_await parts_->context.peers.call(*location.elsewhere, arrived_verb, sandbox,
                                        arrival_timeout);
  }
}

Task<NodeStatus> Node::status_of(std::string node) {
  if (node == name()) co_return co_await parts_->status();
  const Member member = co_await parts_->roster.member(node, Errc::not_found);
  co_return (
      co_await parts_->context.peers.call(member, status_verb, Json::object(), status_timeout))
      .get<NodeStatus>();
}

Task<NodeStatus> Node::set_draining(std::string node, bool is_draining) {
  if (node == name()) co_return co_await parts_->set_draining(is_draining);
  const Member member = co_await parts_->roster.member(node, Errc::not_found);
  co_return (
      co_await parts_->context.peers.call(member, draining_verb, is_draining, status_timeout))
      .get<NodeStatus>();
}

Task<std::int64_t> Node::forget(std::string node) {
  return parts_->failover.give_up(std::move(node));
}

}  // namespace airlock::cluster
